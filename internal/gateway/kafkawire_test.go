package gateway

import (
	"net"
	"testing"

	"github.com/eventweir/weir/api"
)

func TestTheDoorsShareTheConnections(t *testing.T) {
	for total, want := range map[int][2]int{api.DefaultMaxConnections: {12_288, 4_096}, 3: {2, 1}, 1: {1, 1}} { // to either, 0 is its default
		door, http := kafkaDoor{listener: new(net.TCPListener)}, api.Options{MaxConnections: total}
		door.takeShare(&http)
		if got := [2]int{http.MaxConnections, door.maxConnections}; got != want {
			t.Errorf("of %d connections HTTP and Kafka have %v, want %v", total, got, want)
		}
	}
}
