package cluster

import (
	"testing"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/enginetest"
	"github.com/eventweir/weir/internal/testkafka"
)

func TestConformance(t *testing.T) {
	enginetest.Run(t, func(t *testing.T) func() broker.Engine {
		t.Parallel()
		kafka := testkafka.Start(t)
		return func() broker.Engine {
			e, err := Open(t.Context(), Options{Brokers: kafka.Brokers, Advertise: "http://a", Shards: 4})
			if err != nil {
				t.Fatal(err)
			}
			return e
		}
	})
}
