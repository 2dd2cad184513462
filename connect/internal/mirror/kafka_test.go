package mirror

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/expect"
	"github.com/eventweir/weir/internal/kafka"
	"github.com/eventweir/weir/internal/site"
	"github.com/eventweir/weir/internal/testkafka"
)

// partition is the only one of a topic in a fake Kafka.
type partition struct {
	*cluster
	t     *testing.T
	fake  *kfake.Cluster
	topic site.Topic
}

func startPartition(t *testing.T, configs kafka.Configs) partition {
	t.Parallel()
	k := testkafka.StartFake(t)
	p := partition{cluster: expect.Value(newCluster([]kgo.Opt{kgo.SeedBrokers(k.Brokers...)})), t: t, fake: k.Fake}
	t.Cleanup(p.Close)
	l := expect.Value(p.ensure(t.Context(), "t", 1, configs))
	p.topic = expect.Value(p.withSettings(t.Context(), l, []string{"t"}))[0]
	return p
}

func (p partition) produce(count int) {
	for range count {
		expect.Value(p.client.ProduceSync(p.t.Context(), &kgo.Record{Topic: "t"}).First())
	}
}

// read returns the first chunk of a new reader.
func (p partition) read(at site.Position) site.Chunk {
	ctx, cancel := context.WithTimeout(p.t.Context(), time.Minute)
	defer cancel()
	reader := p.NewReader()
	defer reader.Close()
	for {
		if chunks := expect.Value(reader.Read(ctx, []site.Want{{Topic: p.topic.ID, Name: "t", Position: at}}, time.Second)); len(chunks) > 0 {
			return chunks[0]
		}
	}
}

// endAt makes the broker list an end of the test's choosing.
func (p partition) endAt(end int64) {
	p.fake.ControlKey(kmsg.ListOffsets.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		p.fake.KeepControl()
		response := r.ResponseKind().(*kmsg.ListOffsetsResponse)
		response.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: "t", Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Offset: end}}}}
		return response, nil, r.(*kmsg.ListOffsetsRequest).Topics[0].Partitions[0].Timestamp == -1
	})
}

// endEpochAt does so for the end of every leader epoch.
func (p partition) endEpochAt(end int64) {
	p.fake.ControlKey(kmsg.OffsetForLeaderEpoch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		p.fake.KeepControl()
		response := r.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		response.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{{Topic: "t", Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{{EndOffset: end}}}}
		return response, nil, true
	})
}

func TestAnEndThatIsOutOfDateRepeatsNothing(t *testing.T) {
	p := startPartition(t, nil)
	p.produce(5)
	at := p.read(site.Position{}).Position
	p.produce(1)
	p.endAt(2)
	if chunk := p.read(at); chunk.From != 5 || chunk.Next != 6 {
		t.Errorf("after offset %d it reads from %d to %d", at.Next, chunk.From, chunk.Next)
	}
}

func TestALeaderThatHasNotHeardOfTheRecordsHoldsThePartition(t *testing.T) {
	p := startPartition(t, nil)
	p.produce(2)
	p.endEpochAt(-1)
	if chunk := p.read(site.Position{Next: 5, Leader: 3}); chunk.Problem == "" {
		t.Errorf("it reads from %d to %d", chunk.From, chunk.Next)
	}
}

func TestALogThatWasCutAndHasGrownAgainIsReadFromTheCut(t *testing.T) {
	p := startPartition(t, nil)
	p.produce(5)
	at := p.read(site.Position{}).Position
	p.produce(3)
	p.endEpochAt(2)
	if chunk := p.read(at); chunk.From != 2 || chunk.Next != 2 {
		t.Errorf("it reads from %d to %d", chunk.From, chunk.Next)
	}
}

func TestACopyKeepsItsTimeAndIsNotExpiredByIt(t *testing.T) {
	now := time.Now().UTC().Truncate(time.Millisecond)
	const day = 24 * time.Hour
	for name, c := range map[string]struct {
		configs              kafka.Configs
		age, stay, stampedAt time.Duration
	}{
		"a recent event":      {configs: kafka.Configs{kafka.RetentionMs: "604800000"}, age: time.Hour, stampedAt: time.Hour},
		"a backlog":           {configs: kafka.Configs{kafka.RetentionMs: "604800000"}, age: 6*day + time.Hour, stay: 6 * day, stampedAt: 6*day + time.Hour},
		"a backfill":          {configs: kafka.Configs{kafka.RetentionMs: "604800000"}, age: 30 * day, stay: time.Hour, stampedAt: time.Hour},
		"kept forever":        {configs: kafka.Configs{kafka.RetentionMs: "-1"}, age: 30 * day, stampedAt: 30 * day},
		"under LogAppendTime": {configs: kafka.Configs{"message.timestamp.type": "LogAppendTime"}, age: time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			p := startPartition(t, c.configs)
			writer := expect.Value(p.NewWriter(t.Context(), "m", 0, nil))
			defer writer.Close()
			original := broker.Record{Event: broker.Event{ID: "e", Time: now.Add(-c.age)}, Received: now.Add(-c.stay), Indexed: true}
			expect.Value(writer.Write(t.Context(), []site.Copy{{To: p.topic, Payload: site.Payload{Records: []broker.Record{original}}}}))
			got := p.read(site.Position{}).Records[0] // as a gateway decodes it
			if got.ID != "e" || !got.Indexed || !got.Time.Equal(original.Time) || len(got.Headers) > 0 {
				t.Errorf("%+v became %+v", original, got)
			}
			if want := now.Add(-c.stampedAt); got.Received.Sub(want).Abs() > 30*time.Minute {
				t.Errorf("its timestamp is %s, not %s", got.Received, want)
			}
		})
	}
}
