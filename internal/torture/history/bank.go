package history

import (
	"maps"
	"slices"
)

func (c *checker) checkBank() {
	rows := map[string]string{}
	for i, change := range c.Bank.Changes {
		if _, exists := rows[change.Key]; exists != (change.Op == "u" || change.Op == "d") {
			c.report(TablesRebuilt, "a change of %s was lost or repeated before change %d, a %q", change.Key, i, change.Op)
		}
		if rows[change.Key] = change.Row; change.Op == "d" {
			delete(rows, change.Key)
		}
	}
	c.checkSame(TablesRebuilt, slices.Collect(maps.Values(rows)), c.Bank.Rows)
	c.checkSame(AlertsAreDue, c.Bank.Alerts, c.Bank.Due)
	c.checkChanges()
}

// checkChanges compares the changes of each key, one by one. The final rows
// would hide an update that is repeated, or lost before another.
func (c *checker) checkChanges() {
	captured, logged := byKey(c.Bank.Changes), byKey(c.Bank.Logged)
	keys := maps.Clone(captured)
	maps.Copy(keys, logged)
	for key := range keys {
		got, want := captured[key], logged[key]
		for len(got) > 0 && len(want) > 0 && got[0] == want[0] {
			got, want = got[1:], want[1:]
		}
		if len(got)+len(want) > 0 {
			c.report(ChangesOnce, "after %d changes of %s, Weir has %v and Postgres %v",
				len(logged[key])-len(want), key, got[:min(len(got), 1)], want[:min(len(want), 1)])
		}
	}
}

func byKey(changes []Change) map[string][]Change {
	keyed := map[string][]Change{}
	for _, change := range changes {
		keyed[change.Key] = append(keyed[change.Key], change)
	}
	return keyed
}

// checkSame compares two multisets.
func (c *checker) checkSame(invariant Invariant, fromWeir, fromPostgres []string) {
	surplus := map[string]int{}
	for _, item := range fromWeir {
		surplus[item]++
	}
	for _, item := range fromPostgres {
		surplus[item]--
	}
	for item, n := range surplus {
		if n != 0 {
			c.report(invariant, "Weir has %+d of %q", n, item)
		}
	}
}
