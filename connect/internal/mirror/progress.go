package mirror

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/eventweir/weir/connect/internal/connector"
	"github.com/eventweir/weir/internal/site"
)

// maxListed bounds the topics and the groups of a Progress.
const maxListed = 1000

const (
	noticeDeleted   = "it was deleted at the source, or is no longer in reach; the copy is kept"
	noticeRecreated = "the source was deleted and created again; its new events follow the old ones in the copy"
)

// Progress says how far a mirror has come.
type Progress struct {
	// When both ends were last compared. All else is as of then.
	MeasuredAt time.Time `json:"measured_at,omitempty,omitzero" format:"date-time"`
	// Offsets that the source lost before they were copied.
	Missed int64 `json:"missed"`
	// Partitions that wait for a problem to be put right.
	Held int `json:"held"`
	// Those that need attention come first.
	Topics []TopicProgress `json:"topics"`
	// The groups that the answering gateway translates.
	Groups []GroupProgress `json:"groups,omitempty"`
	// The lanes that the answering gateway runs.
	Lanes []int `json:"lanes"`
}

// TopicProgress is one topic's part of a Progress.
type TopicProgress struct {
	Source string `json:"source"`
	Copy   string `json:"copy"`
	State  string `json:"state" enums:"copying,held,waiting,deleted"`
	Lag    int64  `json:"lag"`
	Events int64  `json:"events"`
	// Events that were left out because they were copies themselves.
	Skipped int64 `json:"skipped,omitempty,omitzero"`
	Missed  int64 `json:"missed,omitempty,omitzero"`
	// Why it is held.
	Problem string `json:"problem,omitempty"`
	// A break in the source's history.
	Notice string `json:"notice,omitempty"`
}

// The states of a topic.
const (
	topicCopying = "copying"
	topicHeld    = "held"
	// topicWaiting is named in full, and does not exist yet.
	topicWaiting = "waiting"
	topicDeleted = "deleted"
)

// GroupProgress is one group's part of a Progress.
type GroupProgress struct {
	Name    string `json:"name"`
	State   string `json:"state" enums:"following,active,held,failed"`
	Problem string `json:"problem,omitempty"`
}

// measure uses only what is stored at the two ends, so every gateway says the same.
func (m *mirror) measure(checkpoints map[site.Key]*site.Checkpoint) (totals connector.Totals, p Progress) {
	p.MeasuredAt = time.Now().UTC().Truncate(time.Millisecond)
	listed := map[string]bool{}
	for i := range m.routes {
		t, held := m.routes[i].measure(checkpoints)
		totals.Lag, p.Held, listed[t.Source] = totals.Lag+t.Lag, p.Held+held, true
		p.Topics = append(p.Topics, t)
	}
	absent := func(name, state, notice string) {
		if name != "" && !listed[name] && m.definition.topics().Has(name) {
			listed[name] = true
			p.Topics = append(p.Topics, TopicProgress{Source: name, Copy: m.definition.copyOf(name), State: state, Notice: notice})
		}
	}
	for _, c := range checkpoints {
		totals.Events, p.Missed = totals.Events+c.Copied, p.Missed+c.Missed
		absent(c.SourceName, topicDeleted, noticeDeleted)
	}
	for _, name := range m.definition.Topics {
		if !strings.Contains(name, "*") {
			absent(name, topicWaiting, "")
		}
	}
	slices.SortFunc(p.Topics, func(a, b TopicProgress) int {
		return cmp.Or(cmp.Compare(b.urgency(), a.urgency()), cmp.Compare(a.Source, b.Source))
	})
	p.Topics = p.Topics[:min(len(p.Topics), maxListed)]
	return totals, p
}

func (t TopicProgress) urgency() int {
	switch {
	case t.Problem != "":
		return 2
	case t.Notice != "":
		return 1
	}
	return 0
}

func (r *route) measure(checkpoints map[site.Key]*site.Checkpoint) (t TopicProgress, held int) {
	t = TopicProgress{Source: r.from.Name, Copy: r.to.Name, State: topicCopying}
	if r.problem != nil {
		t.Problem, held = r.problem.Error(), int(r.from.Partitions-r.partitions())
	}
	for i, offsets := range r.from.Offsets {
		next := offsets.From
		if c := checkpoints[r.key(int32(i))]; c != nil {
			next = max(next, c.Next)
			t.Events, t.Skipped, t.Missed = t.Events+c.Copied, t.Skipped+c.Skipped, t.Missed+c.Missed
			if c.Notice != "" && t.Notice == "" {
				t.Notice = fmt.Sprintf("partition %d: %s", i, c.Notice)
			}
			if c.Problem != "" {
				t.Problem, held = cmp.Or(t.Problem, fmt.Sprintf("partition %d: %s", i, c.Problem)), held+1
			}
		}
		t.Lag += max(offsets.To-next, 0)
	}
	if t.Problem != "" {
		t.State = topicHeld
	}
	return t, held
}
