package connect_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/eventweir/weir/client"
	"github.com/eventweir/weir/internal/testengine"
	"github.com/eventweir/weir/internal/testweir"
)

func startGateways(t *testing.T, flags ...string) (*weir, []*testweir.Server) {
	_, gateways := testweir.StartGateways(t, 2, slices.Concat(flags, []string{"--push-allow=127.0.0.1"}, testengine.ClusterFlags(t, 4))...)
	return frontOf(t, gateways...), gateways
}

// metric returns a connector's series on one server, or -1.
func metric(s *testweir.Server, name, connector string) int {
	reply, err := http.Get("http://" + s.Process().Addr + "/metrics")
	if err != nil {
		return -1
	}
	defer reply.Body.Close()
	found := regexp.MustCompile(name + `\{connector="` + connector + `"\} (\d+)`).FindSubmatch(must(io.ReadAll(reply.Body)))
	if found == nil {
		return -1
	}
	return must(strconv.Atoi(string(found[1])))
}

func TestGatewaysShareAMirrorAndTakeItOver(t *testing.T) {
	t.Parallel()
	fleet, gateways := startGateways(t)
	single, beyond := startLocal(t), startKafka(t)
	single.create("orders", 16)
	fleet.mirror("in", "from", single, `"topics": ["orders"]`)
	fleet.mirror("out", "to", beyond, `"topics": ["orders"]`)
	stop := flood(single, "orders", 16)
	defer stop()
	awaitLanes := func(running ...*testweir.Server) {
		t.Helper()
		for _, name := range []string{"in", "out"} {
			eventually(t, func() error {
				total := 0
				for _, g := range running {
					lanes := metric(g, "weir_mirror_lanes", name)
					if total += lanes; lanes < 1 {
						return fmt.Errorf("a gateway runs %d lanes of %q", lanes, name)
					}
				}
				return differs("lanes of "+name, total, 16)
			})
			copied := metric(running[0], "weir_connector_events_total", name)
			eventually(t, func() error {
				return differs("it goes on", metric(running[0], "weir_connector_events_total", name) > copied, true)
			})
		}
	}
	awaitLanes(gateways...)
	resume := gateways[0].Pause() // it will wake with writes in hand that others have since made
	awaitLanes(gateways[1])
	resume()
	awaitLanes(gateways...)
	gateways[1].Kill()
	awaitLanes(gateways[0])
	stop()
	awaitCopy(t, single, "orders", fleet, "orders")
	awaitCopy(t, single, "orders", beyond, "orders")
}

// This follows "Move to a cluster" in docs/mirroring.md.
func TestMoveToACluster(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	fleet, _ := startGateways(t)
	old := startLocal(t)
	const rule = `{"input": "payments", "customer": "value.customer", "id": "id", "amount": "value.amount", "currency": "'EUR'", "default_threshold": "100"}`
	pay := func(at *weir, first, count int) (results []client.Result) {
		for n := first; n < first+count; n++ {
			e := client.Event{ID: fmt.Sprint("p-", n), Key: []byte("c"), Value: []byte(`{"customer": "c", "amount": "500"}`)}
			results = append(results, must(at.Publish(ctx, "payments", []client.Event{e}))...)
		}
		return results
	}
	awaitAlerts := func(at *weir, alerts int64) {
		eventually(t, func() error {
			r, err := at.Rules().Get(ctx, "large")
			if err != nil {
				return err
			}
			return differs("alerts and lag", []int64{r.Alerts, r.Lag}, []int64{alerts, 0})
		})
	}
	old.create("payments", 1)
	must(old.Rules().Set(ctx, "large", json.RawMessage(rule)))
	must(fleet.Rules().Set(ctx, "large", json.RawMessage(`{"paused": true, `+rule[1:])))
	pay(old, 0, 4)
	old.mirror("move", "to", fleet, `"topics": ["*"], "groups": ["*"]`)
	awaitCopy(t, old, "payments", fleet, "payments")
	pay(old, 4, 4)
	awaitAlerts(old, 8)
	must(old.Rules().SetPaused(ctx, "large", true))
	pay(old, 8, 2)
	check(t, must(old.Poll(ctx, "ledger", client.PollOptions{Topics: []string{"payments"}, MaxEvents: 6})).Ack(ctx))

	old.awaitSurveys("move")
	old.await("move", func(c client.Connector) bool {
		return c.Lag == 0 && fmt.Sprint(c.Mirror.Groups) == "[{alerts.large following } {ledger following }]"
	})
	old.awaitSurveys("move")
	check(t, old.Connectors().Delete(ctx, "move"))

	must(fleet.Rules().SetPaused(ctx, "large", false))
	retried := pay(fleet, 9, 2)
	check(t, differs("duplicates", []bool{retried[0].Duplicate, retried[1].Duplicate}, []bool{true, false}))
	check(t, differs("the next event", join(t, fleet, "ledger", "payments"), "p-6"))
	awaitAlerts(fleet, 3) // the two that were waiting and the new one
}
