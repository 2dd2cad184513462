package enrich

import (
	"context"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

// maxDecodedBytes ends a batch early, since a bound topic's values grow as JSON.
const maxDecodedBytes = 4 * maxBatchBytes

// fetchDecoded is fetch with a bound topic's values as JSON.
func fetchDecoded(ctx context.Context, engine broker.Engine, c *groups.Coordinator, p broker.Partition, offset int64) (broker.Fetched, error) {
	topic, err := engine.TopicByID(ctx, p.Topic)
	if err != nil {
		return broker.Fetched{}, err
	}
	fetched, err := fetch(ctx, engine, p, offset)
	for i, bytes := 0, 0; i < len(fetched.Records) && err == nil; i++ {
		if bytes > maxDecodedBytes {
			fetched.Records, fetched.Next = fetched.Records[:i], fetched.Records[i].Offset
			break
		}
		var decoded *broker.Record
		decoded, err = c.Decoded(ctx, topic.Name, &fetched.Records[i])
		fetched.Records[i], bytes = *decoded, bytes+len(decoded.Value)
	}
	return fetched, err
}
