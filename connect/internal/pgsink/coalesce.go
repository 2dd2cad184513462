package pgsink

import "slices"

// outcome is what a run of changes does to one key: it may remove the row, and may then write one.
type outcome struct {
	removed row
	action  action // add, put, patch or pass
	row     row
}

// coalesce reduces changes, none of them a move or a truncate, to one outcome for each key.
func coalesce(changes []change) []outcome {
	outcomes, places := make([]outcome, 0, len(changes)), make(map[string]int, len(changes))
	for _, c := range changes {
		place, seen := places[c.key]
		if !seen || c.key == "" { // appended rows have none
			place, places[c.key], outcomes = len(outcomes), len(outcomes), append(outcomes, outcome{})
		}
		switch o := &outcomes[place]; {
		case c.action == remove:
			*o = outcome{removed: c.row}
		case o.action == pass:
			o.action, o.row = c.action, c.row
		default: // the first action stands, since it tells whether the row must exist
			o.row = slices.Clone(o.row)
			for i, cell := range c.row {
				if cell.given {
					o.row[i] = cell
				}
			}
		}
	}
	return outcomes
}

// set is rows that one statement can write: they have the same action and columns.
type set struct {
	action  action
	columns []int
	rows    []row
}

// sets sorts outcomes into the keys to remove and the rows to write.
func sets(outcomes []outcome) (removed []row, written []*set) {
	byShape := map[string]*set{}
	var shape []byte
	for _, o := range outcomes {
		if o.removed != nil {
			removed = append(removed, o.removed)
		}
		if o.action == pass {
			continue
		}
		shape = append(shape[:0], byte(o.action))
		for i, cell := range o.row {
			if cell.given {
				shape = append(shape, byte(i), byte(i>>8))
			}
		}
		s := byShape[string(shape)]
		if s == nil {
			s = &set{action: o.action, columns: o.row.given()}
			byShape[string(shape)], written = s, append(written, s)
		}
		s.rows = append(s.rows, o.row)
	}
	return removed, written
}
