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
