package api

import (
	"github.com/eventweir/weir/broker"
)

const (
	defaultPageSize = 1000
	maxPageSize     = 10_000
)

// page selects the part of a listing that the query asks for, without internal
// names. Items are sorted by name. Next is "" on the last page.
func page[Item any](q *query, items []Item, nameOf func(Item) string) (selected []Item, next string, err error) {
	after, size := q.text("after"), q.max(defaultPageSize, maxPageSize)
	if q.err != nil {
		return nil, "", q.err
	}
	for _, item := range items {
		if name := nameOf(item); name <= after || broker.IsInternal(name) {
			continue
		}
		if len(selected) == size {
			return selected, nameOf(selected[size-1]), nil
		}
		selected = append(selected, item)
	}
	return selected, "", nil
}
