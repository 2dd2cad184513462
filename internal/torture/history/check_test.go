package history

import (
	"slices"
	"testing"
	"time"
)

// good returns a small history in which nothing is wrong, although a write is
// refused, two have unknown outcomes, and retention and compaction remove records.
func good() *History {
	in, out, kv, old := Partition{Topic: "in"}, Partition{Topic: "out"}, Partition{Topic: "kv"}, Partition{Topic: "old"}
	a, b, late := record(in, 0, "a"), record(in, 1, "b"), record(in, 3, "late")
	k1, k2, trimmed := record(kv, 0, "k1"), record(kv, 1, "k2"), record(old, 0, "trimmed")
	outA, outB, outLate := record(out, 0, "out a"), record(out, 1, "out b"), record(out, 2, "out late")
	return &History{
		Writes: []Write{
			{Producer: "p", Outcome: Acknowledged, Events: []Event{told(a), told(k1), told(trimmed)}},
			{Producer: "p", Outcome: Unknown, Events: []Event{{Topic: "in", Key: "k", Value: "late"}}},
			{Producer: "p", Outcome: Acknowledged, Events: []Event{told(b), told(k2)}},
			{Producer: "p", Outcome: Refused, Events: []Event{told(record(in, 2, "aborted"))}},
			{Producer: "p", Outcome: Unknown, Events: []Event{{Topic: "in", Key: "k", Value: "half"}, {Topic: "in", Key: "k", Value: "other half"}}},
			{Producer: "w", Group: "g", Began: 3, Ended: 4, Outcome: Acknowledged, Events: []Event{from("a", outA)}},
			{Producer: "w", Group: "g", Began: 7, Ended: 8, Outcome: Acknowledged, Events: []Event{from("b", outB), from("late", outLate)}},
		},
		Reads: []Read{
			{Partition: in, Next: 4, Records: []Record{a, b, late}},
			{Partition: kv, Next: 2, Records: []Record{k2}},
			{Partition: old, Next: 1, Gaps: []Gap{{old, 0, 1}}},
		},
		Polls: []Poll{
			{Group: "g", Began: 1, Ended: 2, Records: []Record{a}, Gaps: []Gap{{old, 0, 1}}},
			{Group: "g", Began: 5, Ended: 6, Records: []Record{b, late}},
		},
		Groups: []Group{{Name: "g", Order: "partition", Topics: []string{"in", "old"}}},
		Logs: []Log{
			{Partition: in, Records: []Record{a, b, late}},
			{Partition: out, Records: []Record{outA, outB, outLate}},
			{Partition: kv, Compacted: true, Records: []Record{k2}},
			{Partition: old, Trimmed: true, Start: 1},
		},
		Retention: Retention{
			Age: time.Hour, Bytes: 100, RecordBytes: 50,
			Extents: []Extent{{Partition: old, Start: 1, End: 1, Began: 20, Ended: 21}},
			Jumps:   []Jump{{Began: 1, Ended: 2, By: time.Hour}},
		},
		Bank: Bank{
			Logged:  []Change{{"r", "1", "one"}, {"u", "1", "eins"}, {"u", "1", "uno"}, {"c", "2", "two"}, {"d", "2", ""}},
			Changes: []Change{{"r", "1", "one"}, {"c", "2", "two"}, {"u", "1", "eins"}, {"u", "1", "uno"}, {"d", "2", ""}},
			Rows:    []string{"uno"}, Alerts: []string{"x"}, Due: []string{"x"},
		},
		Counts: map[string]int{"power cuts": 1}, Required: []string{"power cuts"},
	}
}

func record(p Partition, offset int64, value string) Record {
	return Record{Position{p, offset}, "k", value}
}

func told(r Record) Event {
	return Event{Topic: r.Topic, Key: r.Key, Value: r.Value, Told: []Position{r.Position}}
}

func from(input string, r Record) Event {
	e := told(r)
	e.Input = input
	return e
}

// store adds a record to the final log of "out".
func store(h *History, offset int64, value string) {
	h.Logs[1].Records = append(h.Logs[1].Records, record(h.Logs[1].Partition, offset, value))
}

// acknowledge adds a write of one event to "out".
func acknowledge(h *History, producer string, offset int64, value string) *Write {
	h.Writes = append(h.Writes, Write{Producer: producer, Outcome: Acknowledged, Events: []Event{told(record(h.Logs[1].Partition, offset, value))}})
	return &h.Writes[len(h.Writes)-1]
}

// ackPlainly has the group acknowledge its first batch with no output.
func ackPlainly(h *History) *Ack {
	h.Writes[5].Group = ""
	h.Acks = append(h.Acks, Ack{Group: "g", Receipt: "first", Began: 3, Confirmed: true, Records: h.Polls[0].Records})
	return &h.Acks[len(h.Acks)-1]
}

// pollAgain delivers the group's first batch once more.
func pollAgain(h *History, began Tick) {
	h.Polls = append(h.Polls, Poll{Group: "g", Began: began, Ended: began + 1, Records: h.Polls[0].Records})
}

// trimBySize takes age away as a reason for retention, and says what remains.
func trimBySize(h *History, offsets, bytes int64) {
	e := &h.Retention.Extents[0]
	h.Retention.Jumps, e.End, e.Bytes = nil, e.Start+offsets, bytes
}

func TestWhatIsAllowedPasses(t *testing.T) {
	for name, change := range map[string]func(*History){
		"nothing is changed":                      func(*History) {},
		"an unordered group's batch is reversed":  func(h *History) { h.Groups[0].Order = "none"; slices.Reverse(h.Polls[1].Records) },
		"an acknowledgement has no output":        func(h *History) { ackPlainly(h) },
		"an acknowledgement is repeated":          func(h *History) { ackPlainly(h); ackPlainly(h) },
		"an unanswered acknowledgement is stored": func(h *History) { ackPlainly(h).Confirmed = false },
		"an unanswered acknowledgement is lost":   func(h *History) { ackPlainly(h).Confirmed = false; pollAgain(h, 4) },
		"retention leaves just enough":            func(h *History) { trimBySize(h, 2, 100) },
		"the run outlasts the retention":          func(h *History) { h.Retention.Jumps, h.Retention.Extents[0].Elapsed = nil, time.Hour },
	} {
		h := good()
		change(h)
		for _, v := range Check(h) {
			t.Errorf("%s: %s", name, v)
		}
	}
}

func TestEachFlawViolatesItsInvariant(t *testing.T) {
	for _, c := range []struct {
		flaw  string
		want  Invariant
		spoil func(*History)
	}{
		{"an aborted record's offset is used again", OneValuePerOffset, func(h *History) { h.Writes[3].Events[0].Told[0].Offset = 1 }},
		{"a value is stored twice", NoValueTwice, func(h *History) { store(h, 3, "out a") }},
		{"a retry is told another offset", NoValueTwice, func(h *History) {
			e := &h.Writes[0].Events[0]
			e.Told = append(e.Told, Position{e.Told[0].Partition, 9})
		}},
		{"a value comes from nowhere", NothingInvented, func(h *History) { store(h, 3, "ghost") }},
		{"a key changes", NothingInvented, func(h *History) { h.Reads[0].Records[0].Key = "other" }},
		{"the log goes on past an acknowledged event", NothingLost, func(h *History) {
			acknowledge(h, "q", 3, "gone")
			acknowledge(h, "q", 4, "there")
			store(h, 4, "there")
		}},
		{"an event that was only read goes", NothingLost, func(h *History) { h.Logs[0].Records = h.Logs[0].Records[:2] }},
		{"a topic without retention is trimmed", NothingLost, func(h *History) { h.Logs[0].Start, h.Logs[0].Records = 4, nil }},
		{"the log ends before an acknowledged event", NothingUnseen, func(h *History) { acknowledge(h, "q", 3, "gone") }},
		{"a refused event is read", NothingRefused, func(h *History) { h.Writes[1].Outcome = Refused }},
		{"half of an unanswered request is stored", WritesAreWhole, func(h *History) {
			h.Writes[4].Events[0].Topic = "out"
			store(h, 3, "half")
		}},
		{"writes change places", ProducerOrder, func(h *History) { h.Writes[0], h.Writes[2] = h.Writes[2], h.Writes[0] }},
		{"a write's events change places", ProducerOrder, func(h *History) { slices.Reverse(h.Writes[6].Events) }},
		{"compaction keeps the older value", LatestIsKept, func(h *History) {
			h.Logs[2].Records = []Record{record(h.Logs[2].Partition, 0, "k1")}
			h.Reads = nil
		}},
		{"a read leaves a record out", NoSkipping, func(h *History) { h.Reads[0].Records = h.Reads[0].Records[1:] }},
		{"a read leaves a key's latest out", NoSkipping, func(h *History) { h.Reads[1].Records = nil }},
		{"a read is not told of a gap", NoSkipping, func(h *History) { h.Reads[2].Gaps = nil }},
		{"a gap is made up", NoSkipping, func(h *History) { h.Reads[0].Records, h.Reads[0].Gaps = nil, []Gap{{h.Reads[0].Partition, 0, 4}} }},
		{"a poll passes an unfinished event", NoSkipping, func(h *History) { h.Polls[1].Began, h.Polls[1].Ended = 1, 2 }},
		{"a batch has a key out of order", NoSkipping, func(h *History) {
			h.Groups[0].Order = "key"
			slices.Reverse(h.Polls[1].Records)
		}},
		{"a read returns an earlier offset", NoGoingBack, func(h *History) { h.Reads[0].From = 1 }},
		{"a read's next is behind its records", NoGoingBack, func(h *History) { h.Reads[0].Next = 3 }},
		{"an acknowledged event is polled again", NoGoingBack, func(h *History) { pollAgain(h, 9) }},
		{"a poll returns what it acknowledged", NoGoingBack, func(h *History) { ackPlainly(h); pollAgain(h, 4) }},
		{"a poll passes an event before its acknowledgement", NoSkipping, func(h *History) { ackPlainly(h).Began = 9 }},
		{"two deliveries are acknowledged", ProcessedOnce, func(h *History) { ackPlainly(h); ackPlainly(h).Receipt = "second" }},
		{"an input has an output and another acknowledgement", ProcessedOnce, func(h *History) { ackPlainly(h); h.Writes[5].Group = "g" }},
		{"an acknowledgement finishes more than its batch", ProcessedOnce, func(h *History) { ackPlainly(h); h.Writes[6].Group = "" }},
		{"retention leaves too few bytes", RetentionKeeps, func(h *History) { trimBySize(h, 2, 99) }},
		{"retention counts bytes that it has not got", RetentionKeeps, func(h *History) { trimBySize(h, 1, 100) }},
		{"retention removes a young event", RetentionKeeps, func(h *History) { h.Retention.Jumps[0].By = time.Minute }},
		{"the clock jumped before the event came", RetentionKeeps, func(h *History) { h.Writes[0].Began = 3 }},
		{"the clock jumped after the event went", RetentionKeeps, func(h *History) { h.Retention.Jumps[0] = Jump{22, 23, time.Hour} }},
		{"a log cannot be read from its start", RetentionKeeps, func(h *History) { h.Logs[3].Start = 2 }},
		{"a group is told of a gap too soon", RetentionKeeps, func(h *History) {
			h.Retention.Extents = slices.Insert(h.Retention.Extents, 0, Extent{Partition: h.Logs[3].Partition, End: 1, Began: 3, Ended: 4})
		}},
		{"an input has two outputs", ProcessedOnce, func(h *History) {
			w := acknowledge(h, "w", 3, "out a again")
			w.Group, w.Events[0].Input = "g", "a"
			store(h, 3, "out a again")
		}},
		{"an input has no output", ProcessedOnce, func(h *History) { h.Writes[6].Group = "another" }},
		{"a group is not told of a gap", ProcessedOnce, func(h *History) { h.Polls[0].Gaps = nil }},
		{"a row differs from its last change", TablesRebuilt, func(h *History) { h.Bank.Rows[0] = "un" }},
		{"a row is inserted twice", TablesRebuilt, func(h *History) {
			h.Bank.Changes = slices.Insert(h.Bank.Changes, 1, h.Bank.Changes[1])
			h.Bank.Logged = h.Bank.Changes
		}},
		{"an update is lost before another", ChangesOnce, func(h *History) { h.Bank.Changes = slices.Delete(h.Bank.Changes, 2, 3) }},
		{"an update is repeated", ChangesOnce, func(h *History) { h.Bank.Changes = slices.Insert(h.Bank.Changes, 3, h.Bank.Changes[3]) }},
		{"a short-lived row is missed", ChangesOnce, func(h *History) {
			h.Bank.Changes = slices.DeleteFunc(h.Bank.Changes, func(c Change) bool { return c.Key == "2" })
		}},
		{"an alert is missed", AlertsAreDue, func(h *History) { h.Bank.Alerts = nil }},
		{"an alert is repeated", AlertsAreDue, func(h *History) { h.Bank.Alerts = []string{"x", "x"} }},
		{"Weir does not start again", NoSurprises, func(h *History) { h.Surprises = []string{"the journal is damaged"} }},
		{"a fault never fires", Exercised, func(h *History) { h.Counts = nil }},
		{"the run is cut short", Exercised, func(h *History) { h.Unfinished, h.Logs = true, nil }},
		{"nothing happens at all", Exercised, func(h *History) { *h = History{} }},
	} {
		h := good()
		c.spoil(h)
		violations := Check(h)
		if len(violations) == 0 || slices.ContainsFunc(violations, func(v Violation) bool { return v.Invariant != c.want }) {
			t.Errorf("%s: want only %q violated, got %v", c.flaw, c.want, violations)
		}
	}
}
