package testkafka

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// controlVariable names a program that stops and starts the real cluster's
// brokers. It is run with "kill" or "start", and a broker's id.
const controlVariable = "WEIR_TEST_KAFKA_CONTROL"

// StartBreakable returns a cluster whose brokers a test may kill. That is the
// real one only if WEIR_TEST_KAFKA_CONTROL says how.
func StartBreakable(t testing.TB) *Cluster {
	t.Helper()
	if os.Getenv(controlVariable) == "" {
		return StartFake(t)
	}
	return Start(t)
}

// CanKill reports whether Kill has the means.
func (c *Cluster) CanKill() bool { return c.Fake != nil || os.Getenv(controlVariable) != "" }

// Kill stops a broker without warning, until the test ends or calls restart.
func (c *Cluster) Kill(t testing.TB, node int32) (restart func()) {
	t.Helper()
	control := func(action string) {
		if output, err := exec.Command(os.Getenv(controlVariable), action, strconv.Itoa(int(node))).CombinedOutput(); err != nil {
			t.Errorf("%s broker %d: %v\n%s", action, node, err, output)
		}
	}
	if c.Fake != nil {
		return c.killFake(t, node)
	}
	control("kill")
	restart = sync.OnceFunc(func() {
		control("start")
		c.awaitReplicas(t)
	})
	t.Cleanup(restart)
	return restart
}

func (c *Cluster) awaitReplicas(t testing.TB) {
	client, err := kgo.NewClient(kgo.SeedBrokers(c.Brokers...))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client)
		if err == nil && len(metadata.Brokers) >= len(c.Brokers) && !slices.ContainsFunc(metadata.Topics, isBehind) {
			return
		}
	}
	t.Error("the broker that was started again has not caught up")
}

func isBehind(t kmsg.MetadataResponseTopic) bool {
	return slices.ContainsFunc(t.Partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return len(p.ISR) < len(p.Replicas) })
}
