package main

import "context"

// kafkaSizedPolls is what Kafka's consumer fetches from each partition by default.
const kafkaSizedPolls = "&max=10000&max_bytes=1MiB"

// measureDrain sets the rate at which a group polls and acknowledges a backlog
// against the rate at which that backlog was published.
func measureDrain(ctx context.Context, r *rig) ([]row, error) {
	var published, byDefault []float64
	fromWeir := func(ctx context.Context) (float64, error) {
		var large tally
		err := r.withWeir("drain", func(weir server) error {
			rate, err := r.rollingTurn(ctx, weir, publishTo(weir.Addr, batch), batch)
			if err != nil {
				return err
			}
			if large, err = drain(ctx, weir.Addr, "large", kafkaSizedPolls); err != nil {
				return err
			}
			small, err := drain(ctx, weir.Addr, "default", "")
			published, byDefault = append(published, rate), append(byDefault, small.rate())
			return err
		}, r.segmentFlag(batch))
		return large.rate(), err
	}
	fromKafka := func(ctx context.Context) (float64, error) {
		return r.onKafka(ctx, unsynced, func(topic kafkaTopic) (float64, error) {
			if _, err := topic.sink(ctx, batch).fill(ctx, moving(r.eventsToRoll(batch))); err != nil {
				return 0, err
			}
			return topic.drain(ctx)
		})
	}
	rates, err := r.compare(ctx, fromWeir, fromKafka)
	if err != nil {
		return nil, err
	}
	const what = "poll and ack a backlog, "
	return []row{
		{what + "1 MiB a poll", rates[0], median(published), eventsPerSecond, "publishing it", atLeast(2)},
		{what + "1 MiB a poll", rates[0], rates[1], eventsPerSecond, "Kafka's consumer, no commits", target{}},
		{what + "default limits", median(byDefault), median(published), eventsPerSecond, "publishing it", target{}},
	}, nil
}
