package history

import "fmt"

// Invariant is something that is true of every good history.
type Invariant string

// The invariants.
const (
	OneValuePerOffset Invariant = "one value per offset"
	NoValueTwice      Invariant = "no value twice"
	NothingInvented   Invariant = "nothing is read that was not written"
	NothingLost       Invariant = "no acknowledged or read event is lost"
	NothingUnseen     Invariant = "no acknowledged event stays unseen"
	NothingRefused    Invariant = "nothing aborted or refused is read"
	WritesAreWhole    Invariant = "requests and transactions are whole"
	ProducerOrder     Invariant = "a producer's events keep their order"
	LatestIsKept      Invariant = "compaction keeps each key's latest"
	RetentionKeeps    Invariant = "retention keeps what it must"
	NoSkipping        Invariant = "no read or poll skips"
	NoGoingBack       Invariant = "no read or poll goes back"
	ProcessedOnce     Invariant = "a group processes each event once"
	TablesRebuilt     Invariant = "replaying changes rebuilds the tables"
	ChangesOnce       Invariant = "each change of a row is captured once, in order"
	AlertsAreDue      Invariant = "alerts equal the SQL oracle's"
	NoSurprises       Invariant = "Weir recovers, and answers as documented"
	Exercised         Invariant = "the run did enough to prove something"
)

// Violation is one breach of an invariant.
type Violation struct {
	Invariant Invariant
	Detail    string
}

func (v Violation) String() string { return fmt.Sprintf("violated %q: %s", v.Invariant, v.Detail) }

// Check returns every violation in a history.
func Check(h *History) []Violation {
	c := newChecker(h)
	c.checkProducerOrder()
	if h.Unfinished {
		c.report(Exercised, "it was cut short")
	} else {
		c.checkWrites()
		c.checkReads()
		c.checkRetention()
		for _, g := range h.Groups {
			c.checkGroup(g)
		}
		c.checkBank()
	}
	for _, surprise := range h.Surprises {
		c.report(NoSurprises, "%s", surprise)
	}
	c.checkExercised()
	return c.violations
}

func (c *checker) report(broken Invariant, format string, args ...any) {
	c.violations = append(c.violations, Violation{broken, fmt.Sprintf(format, args...)})
}

func (c *checker) checkExercised() {
	acknowledged := false
	for _, w := range c.Writes {
		acknowledged = acknowledged || w.Outcome == Acknowledged
	}
	if !acknowledged {
		c.report(Exercised, "no write was acknowledged")
	}
	for _, what := range c.Required {
		if c.Counts[what] == 0 {
			c.report(Exercised, "there were no %s", what)
		}
	}
}
