package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/kafka"
	"github.com/eventweir/weir/internal/site"
)

// maxBatchBytes bounds a record batch, once decompressed.
const maxBatchBytes = 100 << 20

type namedPartition struct {
	topic string
	index int32
}

// clusterReader is a consumer with no group, which fetches ahead of its reads.
// It changes what it consumes to whatever a read wants.
type clusterReader struct {
	cluster *cluster
	client  *kgo.Client // nil until something is consumed
	// next is where the client stands in each partition that it consumes.
	next map[namedPartition]int64
	ids  map[string]broker.TopicID
	// beyond has the partitions that were taken up past the end that a broker gave.
	beyond map[namedPartition]bool
}

func (c *cluster) NewReader() site.Reader {
	return &clusterReader{cluster: c, next: map[namedPartition]int64{}, ids: map[string]broker.TopicID{}, beyond: map[namedPartition]bool{}}
}

func (r *clusterReader) Close() {
	if r.client != nil {
		r.client.Close()
	}
	r.client = nil
	clear(r.next)
	clear(r.ids)
	clear(r.beyond)
}

func (r *clusterReader) Read(ctx context.Context, wants []site.Want, wait time.Duration) ([]site.Chunk, error) {
	wanted := make(map[namedPartition]int, len(wants))
	for i, w := range wants {
		if id, known := r.ids[w.Name]; known && id != w.Topic { // a client never takes up a topic's new id
			r.Close()
		}
		wanted[namedPartition{w.Name, w.Partition}] = i
	}
	var stale []namedPartition
	for p, next := range r.next {
		if i, ok := wanted[p]; !ok || wants[i].Next != next {
			stale = append(stale, p)
		}
	}
	r.drop(stale...)
	if chunks, err := r.consume(ctx, wants); len(chunks) > 0 || err != nil {
		return chunks, err
	}
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	if r.client == nil {
		<-waiting.Done()
		return nil, ctx.Err()
	}
	if chunks := r.chunksOf(r.client.PollRecords(waiting, site.MaxReadRecords), wants, wanted); len(chunks) > 0 {
		return chunks, nil
	}
	return nil, ctx.Err()
}

func (r *clusterReader) drop(partitions ...namedPartition) {
	byTopic := map[string][]int32{}
	for _, p := range partitions {
		byTopic[p.topic] = append(byTopic[p.topic], p.index)
		delete(r.next, p)
		delete(r.beyond, p)
	}
	if len(byTopic) > 0 {
		r.client.RemoveConsumePartitions(byTopic)
	}
}

// consume adds the partitions that the client lacks. One that is wanted from
// outside its bounds is answered instead, since the client would move it silently.
// An end alone proves nothing, though: a deposed leader's is too low, and a log
// that was cut may have grown again. Given a leader epoch, the client finds out.
func (r *clusterReader) consume(ctx context.Context, wants []site.Want) (chunks []site.Chunk, err error) {
	added := map[string]map[int32]kgo.Offset{}
	for _, w := range wants {
		if _, consumed := r.next[namedPartition{w.Name, w.Partition}]; !consumed {
			added[w.Name] = map[int32]kgo.Offset{}
		}
	}
	if len(added) == 0 {
		return nil, nil
	}
	names := slices.Collect(maps.Keys(added))
	var bounds map[string][]broker.Bounds
	var l layout
	err = settle(ctx, func() (err error) {
		if bounds, err = r.cluster.bounds(ctx, names); err == nil {
			l, err = r.cluster.describe(ctx, names) // afterwards, to vouch for whose bounds those are
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	checksEpochs, err := r.cluster.checksEpochs(ctx)
	if err != nil {
		return nil, err
	}
	for i, w := range wants {
		p := namedPartition{w.Name, w.Partition}
		if _, consumed := r.next[p]; consumed {
			continue
		}
		if l.topics[w.Name].ID != w.Topic || int(w.Partition) >= len(bounds[w.Name]) {
			chunks = append(chunks, site.Chunk{Want: i, Problem: "Kafka does not have it"})
			continue
		}
		if !checksEpochs {
			w.Leader = 0
		}
		switch b := bounds[w.Name][w.Partition]; {
		case w.Next < 0:
			chunks = append(chunks, jump(i, b.Start, b.Start))
		case w.Next < b.Start:
			chunks = append(chunks, jump(i, w.Next, b.Start))
		case w.Next > b.End && w.Leader == 0:
			chunks = append(chunks, jump(i, b.End, b.End))
		default:
			added[w.Name][w.Partition] = kgo.NewOffset().At(w.Next).WithEpoch(w.Leader - 1)
			r.next[p], r.ids[w.Name], r.beyond[p] = w.Next, w.Topic, w.Next > b.End
		}
	}
	maps.DeleteFunc(added, func(_ string, partitions map[int32]kgo.Offset) bool { return len(partitions) == 0 })
	if r.client != nil {
		r.client.AddConsumePartitions(added)
	} else if len(added) > 0 {
		r.client, err = r.cluster.newClient(
			kgo.ConsumePartitions(added), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
			kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), // markers, so that a read can reach the end
			kgo.FetchMaxBytes(site.MaxReadBytes), kgo.FetchMaxWait(time.Second), kgo.MaxDecompressBatchBytes(maxBatchBytes),
		)
	}
	return chunks, err
}

// jump is a chunk with no records, which begins at one offset and misses all up to the next.
func jump(want int, from, next int64) site.Chunk {
	return site.Chunk{Want: want, From: from, Position: site.Position{Next: next}, Missed: next - from}
}

func (r *clusterReader) chunksOf(fetches kgo.Fetches, wants []site.Want, wanted map[namedPartition]int) (chunks []site.Chunk) {
	chunks = r.dropCut(fetches, wants, wanted)
	var dropped []namedPartition
	answered := map[int]int{} // from the index of a want to that of its chunk
	for _, fetch := range fetches {
		for _, t := range fetch.Topics {
			for _, fp := range t.Partitions {
				p := namedPartition{t.Topic, fp.Partition}
				if _, consumed := r.next[p]; !consumed || slices.Contains(dropped, p) {
					continue
				}
				i := wanted[p]
				if t.TopicID != [16]byte{} && t.TopicID != wants[i].Topic {
					fp.Records, fp.Err = nil, kerr.UnknownTopicID
				}
				if len(fp.Records) > 0 {
					if _, ok := answered[i]; !ok {
						answered[i], chunks = len(chunks), append(chunks, site.Chunk{Want: i, From: wants[i].Next, Position: wants[i].Position})
					}
					chunk := &chunks[answered[i]]
					appendFetched(chunk, &fp, broker.Partition{Topic: wants[i].Topic, Index: fp.Partition})
					r.next[p] = chunk.Next
				}
				if fp.Err == nil {
					continue
				}
				dropped = append(dropped, p) // the next read starts it afresh
				if _, ok := answered[i]; !ok && (r.beyond[p] || !errors.Is(fp.Err, kerr.OffsetOutOfRange)) {
					chunks = append(chunks, site.Chunk{Want: i, Problem: fmt.Sprintf("at offset %d: %v", wants[i].Next, fp.Err)})
				}
			}
		}
	}
	r.drop(dropped...)
	return chunks
}

func appendFetched(chunk *site.Chunk, fetched *kgo.FetchPartition, p broker.Partition) {
	chunk.Missed += max(min(fetched.LogStartOffset, fetched.Records[0].Offset)-chunk.Next, 0)
	chunk.Records = slices.Grow(chunk.Records, len(fetched.Records))
	for _, r := range fetched.Records {
		if r.Offset < chunk.Next {
			continue
		}
		if chunk.Next, chunk.Leader = r.Offset+1, r.LeaderEpoch+1; r.Attrs.IsControl() {
			continue
		}
		var record broker.Record
		if kafka.Decode(&record, r); record.ID == "" {
			record.ID = broker.PositionID(p, r.Offset)
		}
		chunk.Records = append(chunk.Records, record)
	}
}

// dropCut answers for the partitions whose new leader has less than the old had.
// The client goes on from the cut by itself, and may list those records first.
func (r *clusterReader) dropCut(fetches kgo.Fetches, wants []site.Want, wanted map[namedPartition]int) (chunks []site.Chunk) {
	fetches.EachError(func(topic string, partition int32, err error) {
		p := namedPartition{topic, partition}
		lost, isCut := errors.AsType[*kgo.ErrDataLoss](err)
		if _, consumed := r.next[p]; consumed && isCut {
			from := min(lost.ResetTo, wants[wanted[p]].Next)
			chunks = append(chunks, jump(wanted[p], from, from))
			r.drop(p)
		}
	})
	return chunks
}
