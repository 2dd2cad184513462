package main

import "context"

var (
	weirSingle            = weirEntrant("Weir, single events", "single", single)
	ginSingle             = ginEntrant("gin doing nothing", "gin", 0)
	answeringGinSingle    = ginEntrant("gin only reading and answering", "gin-answering", 1)
	redisSingle           = redisEntrant(single)
	jetStreamSingle       = jetStreamEntrant(single, unsynced)
	syncedJetStreamSingle = jetStreamEntrant(single, synced)
	kafkaSingle           = kafkaEntrant(single, unsynced)
	syncedKafkaSingle     = kafkaEntrant(single, synced)
)

// measureSingle sets one durable event a request against HTTP alone, and against the peers.
func measureSingle(_ context.Context, r *rig) ([]row, error) {
	what := "publish, " + single.String()
	return []row{
		r.versus(what, weirSingle, ginSingle, atLeast(0.7)),
		r.versus(what, weirSingle, answeringGinSingle, target{}),
		r.versus(what, weirSingle, syncedKafkaSingle, atLeast(5)),
		r.versus(what, weirSingle, syncedJetStreamSingle, atLeast(5)),
		r.versus(what, weirSingle, redisSingle, target{}),
		r.versus(what, weirSingle, kafkaSingle, target{}),
		r.versus(what, weirSingle, jetStreamSingle, target{}),
	}, nil
}
