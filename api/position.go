package api

import "github.com/eventweir/weir/groups"

type position struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
} // @name Position

// givenPosition has pointers so that a forgotten field is not taken for 0.
type givenPosition struct {
	Topic     string `json:"topic"`
	Partition *int32 `json:"partition"`
	Offset    *int64 `json:"offset"`
} // @name GivenPosition

func (p givenPosition) position() (_ groups.Position, complete bool) {
	if p.Topic == "" || p.Partition == nil || p.Offset == nil {
		return groups.Position{}, false
	}
	return groups.Position{Topic: p.Topic, Partition: *p.Partition, Offset: *p.Offset}, true
}

// positionsOf reads the list in a field. It is nil only if the field is absent.
func positionsOf[Entry interface {
	position() (groups.Position, bool)
}](field string, entries []Entry) ([]groups.Position, error) {
	if entries == nil {
		return nil, nil
	}
	positions := make([]groups.Position, len(entries))
	for i, entry := range entries {
		var complete bool
		if positions[i], complete = entry.position(); !complete {
			return nil, invalidRequest(`entry %d of %q needs all of "topic", "partition" and "offset"`, i, field)
		}
	}
	return positions, nil
}
