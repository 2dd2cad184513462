package local

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/disk"
	"github.com/eventweir/weir/internal/disk/simdisk"
)

// Every file of a directory is damaged in turn, in each way, at a seeded place.
func TestDamageToAnyFileIsMendedOrReportedAndRepairKeepsTheRest(t *testing.T) {
	outcomes := map[string]int{}
	for seed := range max(*seeds/50, 3) {
		random := rand.New(rand.NewPCG(seed, 2))
		stop := []string{"clean stop", "kill", "power cut"}[seed%3]
		sound, want := stockDirectory(t, random, stop)
		for _, path := range slices.Sorted(maps.Keys(sound)) {
			harms := []harm{flip, shorten, scribble}
			if strings.HasSuffix(path, ".journal") { // so little of one is in use that a seeded cut may miss it
				harms = append(harms, empty)
			}
			for _, harm := range harms {
				damaged := maps.Clone(sound)
				if damaged[path] = harm.do(random, slices.Clone(sound[path])); bytes.Equal(damaged[path], sound[path]) {
					continue
				}
				outcome, err := judge(damaged, path, want, harm)
				if err != nil {
					t.Fatalf("seed %d, after a %s, %s %s: %v", seed, stop, harm.name, path, err)
				}
				outcomes[harm.name+" "+strings.TrimPrefix(filepath.Ext("."+filepath.Base(path)), ".")+": "+outcome]++
			}
		}
	}
	t.Log(outcomes)
	for _, outcome := range []string{
		"flip log: loss", "flip journal: repairable", "flip checkpoint: repairable", "flip copy: repairable", "flip index: note",
		"flip format: repairable", "shorten log: loss", "empty journal: loss", "scribble journal: loss",
	} {
		if outcomes[outcome] == 0 {
			t.Errorf("the sweep never met %q", outcome)
		}
	}
}

type harm struct {
	name string
	do   func(*rand.Rand, []byte) []byte
}

var (
	flip = harm{"flip", func(random *rand.Rand, data []byte) []byte {
		if len(data) > 0 {
			data[aim(random, data)] ^= 1 << random.IntN(8)
		}
		return data
	}}
	shorten = harm{"shorten", func(random *rand.Rand, data []byte) []byte {
		return data[:[]int{0, aim(random, data), aim(random, data), aim(random, data) / 4096 * 4096}[random.IntN(4)]]
	}}
	empty    = harm{"empty", func(_ *rand.Rand, data []byte) []byte { return data[:0] }}
	scribble = harm{"scribble", func(random *rand.Rand, data []byte) []byte {
		from := aim(random, data)
		for i := from; i < min(from+200, len(data)); i++ {
			data[i] = byte(random.Uint32())
		}
		return data
	}}
)

// aim favours the bytes that mean something, and the headers at the starts of blocks.
func aim(random *rand.Rand, data []byte) (position int) {
	for try := 0; try < 20 && len(data) > 0; try++ {
		if position = random.IntN(len(data)); random.IntN(4) == 0 {
			return min(position/4096*4096+random.IntN(32), len(data)-1)
		} else if data[position] != 0 {
			break
		}
	}
	return position
}

// judge starts a server on one copy of a damaged directory, and repairs another.
func judge(damaged files, path string, want *contents, harm harm) (outcome string, err error) {
	d := damaged.disk()
	d.Inject(func(op simdisk.Op, path string) error { return fmt.Errorf("verify made a change: %s %s", op, path) })
	report, err := Verify(context.Background(), on(d))
	if err != nil {
		return "", err
	}
	outcome = "unused bytes"
	for _, f := range report.Findings {
		if filepath.Join("/var/weir", f.File) == path {
			outcome = string(f.Severity)
		} else if f.Severity != Note {
			return "", fmt.Errorf("another file is blamed: %+v", f)
		}
	}
	// Wide damage to the last entry cannot be told from a write that a crash tore.
	if harm.name == "scribble" && strings.HasSuffix(path, ".journal") && !report.Has(Loss) {
		if got, _, err := serve(damaged.disk()); err == nil && got.compare(want, report) != nil {
			return "taken for torn", got.compare(want.beforeLast, report)
		}
	}

	started := damaged.disk()
	got, warnings, err := serve(started)
	if got == nil { // it refused to start, and so must have left the evidence alone
		if again, err := Verify(context.Background(), on(started)); err != nil || fmt.Sprint(lossesOf(again)) != fmt.Sprint(lossesOf(report)) {
			return "", fmt.Errorf("a start that failed changed %+v to %+v, %w", report, again, err)
		}
	}
	switch {
	case err == nil:
		if err := got.compare(want, &Report{}); err != nil {
			return "", fmt.Errorf("served without a word: %w\n%s", err, warnings)
		}
	case !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), "weir repair"):
		return "", fmt.Errorf("the error lacks the file or the remedy: %w", err)
	case !report.Has(Repairable, Loss):
		return "", fmt.Errorf("verify found nothing, but: %w", err)
	case got != nil:
		if err := got.within(want); err != nil {
			return "", err
		}
	}

	d.Inject(nil)
	repaired, err := Repair(context.Background(), on(d))
	if err != nil {
		return "", err
	}
	if a, b := fmt.Sprint(report.Findings), fmt.Sprint(repaired.Findings); a != b {
		return "", fmt.Errorf("verify found %s, and repair %s", a, b)
	}
	return outcome, checkRepaired(d.Reboot(), want, report)
}

func lossesOf(r *Report) []Finding {
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f Finding) bool { return f.Severity != Loss })
}

func checkRepaired(d *simdisk.Disk, want *contents, report *Report) error {
	if after, err := Verify(context.Background(), on(d)); err != nil || len(after.Findings) > 0 {
		return fmt.Errorf("after the repair, verify gives %+v, %w", after, err)
	}
	got, _, err := serve(d)
	if err != nil {
		return fmt.Errorf("after the repair: %w", err)
	}
	for _, f := range report.Findings {
		for _, r := range slices.Concat(f.Lost, f.Skipped) {
			if !slices.ContainsFunc(got.lost, func(l OffsetRange) bool {
				return l.Topic == r.Topic && l.Partition == r.Partition && l.First <= r.First && r.Last <= l.Last
			}) {
				return fmt.Errorf("the report gives up %+v, but readers are told of %+v", r, got.lost)
			}
		}
	}
	if !report.Has(Loss) && len(got.lost) > 0 {
		return fmt.Errorf("nothing was lost, but readers are told of %+v", got.lost)
	}
	if renewed := got.epoch != want.epoch; renewed != (len(report.Findings) > 0) {
		return fmt.Errorf("a new epoch: %v, with findings %+v", renewed, report.Findings)
	}
	if err := got.compare(want, report); err != nil {
		return fmt.Errorf("after the repair of %+v: %w", report.Findings, err)
	}
	return nil
}

// serve opens a directory, reads all it can, and makes sure that it takes events.
func serve(d disk.FS) (_ *contents, warnings string, err error) {
	var log bytes.Buffer
	opts := on(d)
	opts.Logger = slog.New(slog.NewTextHandler(&log, nil))
	e, err := open(opts, smallTuning())
	if err != nil {
		return nil, "", err
	}
	got, err := readContents(e)
	for _, t := range e.catalog.topics() {
		p := broker.Partition{Topic: t.ID}
		placed, failure := e.Commit(context.Background(), numbered(p, 0))
		if err == nil && failure == nil {
			var records []broker.Record
			if records, _, failure = readAll(e, broker.Fetch{Partition: p, Offset: got.ends[p]}); len(records) != 1 || placed[0].Offset != got.ends[p] {
				failure = fmt.Errorf("a new event went to %+v, and reads back as %v", placed, records)
			}
		}
		err = errors.Join(err, failure)
	}
	err = errors.Join(err, e.Close())
	return got, log.String(), err
}

func TestRepairSurvivesAPowerCutAtEveryStep(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	damaged, want := stockDirectory(t, random, "kill")
	report := &Report{}
	for _, suffix := range []string{".log", ".journal", "checkpoint"} {
		for _, path := range slices.Sorted(maps.Keys(damaged)) {
			if !strings.HasSuffix(path, suffix) {
				continue
			}
			sound, known := damaged[path], len(report.Findings)
			damaged[path] = sound[:len(sound)/2]
			if report, _ = Verify(t.Context(), on(damaged.disk())); len(report.Findings) > known {
				break
			}
			damaged[path] = sound
		}
	}
	if len(report.Findings) < 3 || !report.Has(Loss) {
		t.Fatalf("too little damage: %+v", report.Findings)
	}
	for step := 0; ; step++ {
		d := damaged.diskWithSeed(uint64(step))
		d.FailAt(step, simdisk.ErrOff)
		_, err := Repair(t.Context(), on(d))
		finished := !d.Off()
		if finished && err != nil {
			t.Fatal(err)
		}
		d = d.Reboot()
		if _, err = Repair(t.Context(), on(d)); err == nil {
			err = checkRepaired(d, want, report)
		}
		if _, missing := disk.ReadFile(d, filepath.Join("/var/weir", damagedName, want.epoch, reportName)); err != nil || missing != nil {
			t.Fatalf("power cut at step %d: %v", step, errors.Join(err, missing))
		}
		if finished {
			t.Log(step, "steps")
			return
		}
	}
}
