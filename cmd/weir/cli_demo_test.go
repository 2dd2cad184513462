package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/eventweir/weir/client"
	"github.com/eventweir/weir/internal/testpg"
)

func TestTheClientAndTheCommandsManageTheDemosPipeline(t *testing.T) {
	t.Parallel()
	d, err := startDemo(t, "--rate=0", "--postgres", testpg.Shared(t).DSN("postgres"))
	check(t, err)
	url := regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(d.Stdout())
	c, err := client.New(url, client.Options{})
	check(t, err)

	ctx, alice := t.Context(), c.Customer("", "1")
	_, err = alice.SetThreshold(ctx, "EUR", "899.99")
	check(t, err)
	if got, err := alice.Threshold(ctx, "EUR"); err != nil || got.Customer != "1" || !strings.HasPrefix(got.Amount, "899.99") {
		t.Errorf("the threshold is %+v: %v", got, err)
	}
	d.try("INSERT")
	check(t, d.AwaitOutput(`ALERT`))
	if alerts, _, err := alice.Alerts(ctx, ""); err != nil || len(alerts) != 1 || !strings.Contains(string(alerts[0].Value), "899.99") {
		t.Errorf("the alerts are %v: %v", alerts, err)
	}
	check(t, alice.DeleteThreshold(ctx, "EUR"))
	if _, err := alice.Threshold(ctx, "EUR"); client.CodeOf(err) != client.CodeThresholdNotFound {
		t.Errorf("after its removal: %v", err)
	}

	shell := newShell(t, "WEIR_URL="+url)
	shell(`weir sources list`, 0, "streaming")
	shell(`weir sources describe bank`, 0, "Slot  ")
	shell(`weir enrichers describe payments`, 0, "public.accounts")
	shell(`weir alerts list`, 0, "high-value")
	shell(`weir alerts describe typo`, 6, "job_not_found")
	shell(`echo '{"input": "in", "customer": "value.c", "id": "value.id", "amount": "value.a", "currency": "value.cur"}' | weir alerts set mine -`, 0, "mine")
	shell(`weir alerts pause mine && weir alerts resume mine && weir alerts delete mine -y`, 0, "paused")
	d.endWith(os.Interrupt)
}
