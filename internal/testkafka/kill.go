package testkafka

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

// These variables hold shell commands that kill a broker of a real cluster, and start
// it again. They find its id in $BROKER.
const killVariable, startVariable = "WEIR_TEST_KAFKA_KILL", "WEIR_TEST_KAFKA_START"

// CanKill reports whether KillLeader has the means.
func (c *Cluster) CanKill() bool {
	return c.Fake != nil || os.Getenv(killVariable) != "" && os.Getenv(startVariable) != ""
}

// KillLeader kills the broker that leads a partition. Restart starts it again, and
// waits until it is in sync. A fake cluster elects new leaders at once and loses nothing.
func (c *Cluster) KillLeader(t testing.TB, topic string, partition int32) (restart func() error, err error) {
	admin := c.Admin(t)
	cluster, err := admin.Metadata(t.Context(), topic)
	if err != nil {
		return nil, err
	}
	for _, b := range cluster.Brokers {
		switch {
		case b.NodeID != cluster.Topics[topic].Partitions[partition].Leader:
		case c.Fake != nil:
			return func() error {
				_, _, err := c.Fake.AddNode(b.NodeID, int(b.Port))
				return err
			}, c.Fake.RemoveNode(b.NodeID)
		default:
			return func() error {
				if err := runCommand(startVariable, b.NodeID); err != nil {
					return err
				}
				return awaitInSync(t.Context(), admin)
			}, runCommand(killVariable, b.NodeID)
		}
	}
	return nil, fmt.Errorf("partition %d of %s has no leader", partition, topic)
}

func runCommand(variable string, broker int32) error {
	cmd := exec.Command("sh", "-c", os.Getenv(variable))
	cmd.Env = append(os.Environ(), fmt.Sprint("BROKER=", broker))
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", variable, err, output)
	}
	return nil
}

func awaitInSync(ctx context.Context, admin *kadm.Client) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for ; ; time.Sleep(200 * time.Millisecond) {
		topics, err := admin.ListTopicsWithInternal(ctx)
		topics.EachPartition(func(p kadm.PartitionDetail) {
			if len(p.ISR) < len(p.Replicas) {
				err = fmt.Errorf("partition %d of %s has only the replicas %v in sync", p.Partition, p.Topic, p.ISR)
			}
		})
		if err == nil || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
	}
}
