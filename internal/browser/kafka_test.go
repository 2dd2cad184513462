package browser

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/eventweir/weir/internal/testkafka"
	"github.com/eventweir/weir/internal/testredis"
	"github.com/eventweir/weir/internal/testweir"
)

func TestSubjectsAndKafkaGroupsAreShown(t *testing.T) {
	t.Parallel()
	weir := testweir.Start(t, testweir.KafkaFlag)
	publishNumbered(t, weir, "orders", 0, 5)
	send(t, weir, "POST", "/registry/subjects/orders-value/versions", `{"schema": "\"string\""}`)
	send(t, weir, "PUT", "/v1/topics/orders", `{"subject": "orders-value"}`)
	client, err := kgo.NewClient(kgo.SeedBrokers(weir.Process().KafkaAddr()))
	check(t, err)
	defer client.Close()
	var offsets kadm.Offsets
	offsets.AddOffset("orders", 0, 0, -1)
	check(t, kadm.NewClient(client).CommitAllOffsets(t.Context(), "billing", offsets))

	b := open(t, weir, "groups")
	b.see("billing behind Kafka clients")
	b.click("billing")
	b.see("Kafka clients drive this group")
	b.click("orders")
	b.see("Values must fit the schema subject orders-value")
	b.click("Partitions")
	b.see("Next offset Events Balance")
}

func TestPartitionsOnAClusterShowTheirReplicas(t *testing.T) {
	t.Parallel()
	kafka := testkafka.StartFake(t)
	weir := testweir.Start(t, "--kafka", strings.Join(kafka.Brokers, ","), "--redis", testredis.Start(t).URL(), "--kafka-shards=1")
	send(t, weir, "PUT", "/v1/topics/orders", `{"partitions": 1}`)
	check(t, kafka.Fake.MoveTopicPartition("orders", 0, 2))

	b := open(t, weir, "topics/orders?tab=partitions")
	b.see("Leader Replicas In sync Balance 0 0 0 0 2 ")
	if inSync := b.column("In sync")[0]; strings.Count(inSync, ",") != 2 {
		t.Errorf("in sync: %q, want three brokers", inSync)
	}
	b.click("Settings")
	b.see("Replicas 3, of which 2 must be in sync")
}
