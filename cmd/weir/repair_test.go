package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/eventweir/weir/broker/local"
	"github.com/eventweir/weir/internal/testweir"
)

func TestOperatorFindsDamageRepairsItAndGroupsGoOn(t *testing.T) {
	t.Parallel()
	s := testweir.Start(t, "--partitions=1")
	for i := range 5 {
		_, err := s.Publish("orders", testweir.Event{Value: fmt.Sprint("order-", i)})
		check(t, err)
	}
	for _, args := range [][]string{{"verify"}, {"repair"}, {"backup", "x.tar", "--data=weir-data"}} {
		wantExit(t, s.Dir, 1, "stop it", args...)
	}
	check(t, s.Process().Stop())
	wantExit(t, s.Dir, 1, "no Weir data directory at elsewhere", "verify", "--data=elsewhere")
	wantExit(t, s.Dir, 0, "Saved 1 topic", "backup", "good.tar", "--data=weir-data")
	wantExit(t, s.Dir, 1, "--force", "backup", "good.tar", "--data=weir-data")
	wantExit(t, s.Dir, 1, "not empty", "restore", "good.tar")
	wantExit(t, s.Dir, 0, "The backup is whole", "verify", "good.tar")

	segments, err := filepath.Glob(filepath.Join(s.Dir, "weir-data/topics/*/*.log"))
	check(t, err)
	for _, path := range []string{segments[0], filepath.Join(s.Dir, "good.tar")} {
		data, err := os.ReadFile(path)
		check(t, err)
		check(t, os.WriteFile(path, bytes.Replace(data, []byte("order-2"), []byte("order-3"), 1), 0o600))
	}
	wantExit(t, s.Dir, 3, "is damaged at position", "verify", "good.tar")

	s.Restart()
	wantExit(t, s.Dir, 1, "weir repair", "backup", "bad.tar", "--url=http://"+s.Process().Addr)
	if left, _ := filepath.Glob(filepath.Join(s.Dir, "*bad.tar*")); len(left) > 0 {
		t.Fatalf("a backup that failed left %v", left)
	}
	s.Kill()

	var report local.Report
	check(t, json.Unmarshal([]byte(wantExit(t, s.Dir, 3, "weir repair", "verify", "--json")), &report))
	if want := []local.OffsetRange{{Topic: "orders", First: 2, Last: 2}}; len(report.Findings) != 1 || !slices.Equal(report.Findings[0].Lost, want) {
		t.Fatalf("verify found %+v", report.Findings)
	}
	const lost = `topic "orders", partition 0, offset 2`
	wantExit(t, s.Dir, 3, lost, "repair", "--dry-run")
	wantExit(t, s.Dir, 0, lost, "repair")
	wantExit(t, s.Dir, 0, "nothing was changed", "repair")
	aside, _ := filepath.Glob(filepath.Join(s.Dir, "weir-data/damaged/*/topics_*"))
	if len(aside) != 1 {
		t.Fatalf("set aside: %v", aside)
	}
	if data, err := os.ReadFile(aside[0]); err != nil || bytes.Count(data, []byte("order-")) != 1 {
		t.Fatalf("set aside: %q, %v", data, err)
	}

	s.Restart()
	_, err = s.Publish("orders", testweir.Event{Value: "order-5"})
	check(t, err)
	var got []string
	waitFor(t, "the group to catch up", func() bool {
		delivery, err := s.Poll("billing", "topics=orders&wait=0s")
		check(t, err)
		for _, e := range delivery.Events {
			got = append(got, fmt.Sprint(e.Offset, ":", e.Value))
		}
		if delivery.Receipt != "" {
			check(t, s.Ack("billing", delivery.Receipt))
		}
		return delivery.Reason == "caught_up"
	})
	if want := []string{"0:order-0", "1:order-1", "3:order-3", "4:order-4", "5:order-5"}; !slices.Equal(got, want) {
		t.Fatalf("the group got %v, want %v", got, want)
	}
}
