package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/eventweir/weir/internal/testredis"
	"github.com/eventweir/weir/internal/testweir"
)

const backupAdmin = "the-backup-administrator"

func TestBackupUnderLoadRestoresWhole(t *testing.T) {
	t.Parallel()
	t.Run("cache in the process", func(t *testing.T) { backUpUnderLoad(t) })
	// Redis goes on to learn ids that the backup lacks, and must not swallow them.
	t.Run("cache in Redis", func(t *testing.T) { backUpUnderLoad(t, "--redis="+testredis.Start(t).URL()) })
}

func backUpUnderLoad(t *testing.T, flags ...string) {
	flags = append(flags, "--admin-token="+backupAdmin, "--segment-bytes=16KiB")
	s := testweir.Start(t, flags...)
	s.SetToken(backupAdmin)
	for _, topic := range []string{"orders", "copies", "shipped"} {
		check(t, s.Call(http.MethodPut, "/v1/topics/"+topic, struct{}{}, nil))
	}
	check(t, s.Call(http.MethodPut, "/v1/topics/noise", struct {
		Partitions     int `json:"partitions"`
		RetentionBytes int `json:"retention_bytes"`
	}{1, 64 << 10}, nil))
	issued := issueToken(t, s, "orders")

	shop := &shop{server: s}
	stop := shop.open(t)
	defer stop()
	waitFor(t, "retention to remove a segment", func() bool {
		var noise struct {
			Offsets []struct {
				Start int64 `json:"start"`
			} `json:"offsets"`
		}
		check(t, s.Call(http.MethodGet, "/v1/topics/noise", nil, &noise))
		return noise.Offsets[0].Start > 0
	})
	shop.awaitProgress(t)
	before, home := shop.answered(), t.TempDir()
	wantExit(t, home, 0, "Saved 4 topics", "backup", "weir.tar", "--url=http://"+s.Process().Addr, "--token="+backupAdmin)
	shop.awaitProgress(t)
	stop()
	s.Kill()
	if info, err := os.Stat(filepath.Join(home, "weir.tar")); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("the archive: %v, %v", info, err)
	}

	wantExit(t, home, 0, "Restored 4 topics", "restore", "weir.tar")
	wantExit(t, home, 0, "No damage", "verify")
	restored, err := testweir.StartIn(t, home, flags...)
	check(t, err)
	restored.SetToken(backupAdmin)
	orders := shop.checkRequestsAreWhole(t, restored, before)

	// What was acknowledged has been shipped, and nothing else has.
	for caughtUp := false; !caughtUp; {
		caughtUp, err = ship(restored, false)
		check(t, err)
	}
	shipped := countValues(t, restored, "shipped")
	for value := range orders {
		if shipped[value] != 1 || len(shipped) != len(orders) {
			t.Fatalf("order %s was shipped %d times; there are %d orders and %d shipments", value, shipped[value], len(orders), len(shipped))
		}
	}

	restored.SetToken(issued)
	var again []testweir.Event
	for _, request := range shop.answered() {
		again = append(again, request...)
	}
	results, err := restored.Publish("orders", again...)
	check(t, err)
	for i, r := range results {
		if r.Duplicate != (orders[again[i].Value] == 1) {
			t.Fatalf("%s is in the backup %d times, and a repeat is answered with %+v", again[i].ID, orders[again[i].Value], r)
		}
	}
	if len(orders) == len(again) {
		t.Fatal("the backup holds orders that were sent after it")
	}
	t.Logf("%d of %d orders are in the backup", len(orders), len(again))
}

// shop is a load whose every step shows if it is stored by half.
type shop struct {
	server          *testweir.Server
	sent, shipments atomic.Int64

	mu       sync.Mutex
	requests [][]testweir.Event
}

func (s *shop) open(t *testing.T) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	for _, step := range []func() error{s.order, s.order, s.shipper(true), s.shipper(false), s.makeNoise} {
		clients.Go(func() {
			for ctx.Err() == nil {
				if err := step(); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	return func() { cancel(); clients.Wait() }
}

func (s *shop) answered() [][]testweir.Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests
}

func (s *shop) awaitProgress(t *testing.T) {
	requests, shipments := len(s.answered()), s.shipments.Load()
	waitFor(t, "orders and shipments", func() bool { return len(s.answered()) > requests+10 && s.shipments.Load() > shipments+4 })
}

// order sends events to several partitions of two topics in one request.
func (s *shop) order() error {
	n := s.sent.Add(1)
	var events []testweir.Event
	var commit struct {
		Events []testweir.TopicEvent `json:"events"`
	}
	for i := range 4 {
		id := fmt.Sprint(n, ".", i)
		event := testweir.Event{ID: id, Key: id, Value: id}
		events = append(events, event)
		commit.Events = append(commit.Events, testweir.TopicEvent{Topic: "orders", Event: event}, testweir.TopicEvent{Topic: "copies", Event: event})
	}
	if err := s.server.Call(http.MethodPost, "/v1/commit", commit, nil); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, events)
	return nil
}

func (s *shop) makeNoise() error {
	_, err := s.server.Publish("noise", testweir.Event{Value: strings.Repeat("x", 4<<10)})
	return err
}

func (s *shop) shipper(long bool) func() error {
	return func() error {
		idle, err := ship(s.server, long)
		if !idle {
			s.shipments.Add(1)
		}
		return err
	}
}

// ship copies a batch of orders as it acknowledges them. The copies have no ids,
// so nothing hides one that is made twice.
func ship(s *testweir.Server, long bool) (caughtUp bool, err error) {
	delivery, err := s.Poll("shipping", "topics=orders&wait=20ms&max=500")
	if err != nil || len(delivery.Events) == 0 {
		return delivery.Reason == "caught_up", err
	}
	var events []testweir.Event
	var addressed []testweir.TopicEvent
	for _, order := range delivery.Events {
		event := testweir.Event{Key: order.Key, Value: order.Value}
		events, addressed = append(events, event), append(addressed, testweir.TopicEvent{Topic: "shipped", Event: event})
	}
	ack := testweir.Ack{Group: "shipping", Receipt: delivery.Receipt}
	if !long {
		return false, s.Commit(addressed, ack)
	}
	txn, err := s.Begin(testweir.TransactionSpec{Group: "shipping"})
	if err != nil {
		return false, err
	}
	return false, errors.Join(txn.Publish("shipped", events...), txn.Commit(ack))
}

func (s *shop) checkRequestsAreWhole(t *testing.T, restored *testweir.Server, beforeBackup [][]testweir.Event) (orders map[string]int) {
	orders, copies := countValues(t, restored, "orders"), countValues(t, restored, "copies")
	for i, request := range s.answered() {
		want := orders[request[0].Value]
		if want > 1 || want == 0 && i < len(beforeBackup) {
			t.Fatalf("%+v is there %d times; answered before the backup: %v", request, want, i < len(beforeBackup))
		}
		for _, event := range request {
			if orders[event.Value] != want || copies[event.Value] != want {
				t.Fatalf("only part of %+v is there", request)
			}
		}
	}
	return orders
}

func countValues(t *testing.T, s *testweir.Server, topic string) map[string]int {
	t.Helper()
	records, err := s.ReadAll(topic)
	check(t, err)
	counts := map[string]int{}
	for _, r := range records {
		counts[r.Value]++
	}
	return counts
}

// wantExit runs weir in a directory, and returns its standard output.
func wantExit(t *testing.T, dir string, code int, saying string, args ...string) string {
	t.Helper()
	cmd := testweir.Command(testweir.Binary(t), dir)
	var stdout, stderr bytes.Buffer
	cmd.Args, cmd.Stdout, cmd.Stderr = append(cmd.Args[:1], args...), &stdout, &stderr
	err := cmd.Run()
	if said := stdout.String() + stderr.String(); cmd.ProcessState.ExitCode() != code || !strings.Contains(said, saying) {
		t.Fatalf("weir %s: %v, want exit code %d and %q in:\n%s", strings.Join(args, " "), err, code, saying, said)
	}
	return stdout.String()
}
