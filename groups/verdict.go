package groups

import (
	"strings"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups/internal/machine"
)

// maxReasonBytes is how much of a reason is kept.
const maxReasonBytes = 1024

// verdict translates an acknowledgement. It refuses one that names an event
// which is not in the batch, or gives an event two fates.
func (a *Ack) verdict(h *holding) (machine.Verdict, error) {
	v := machine.Verdict{All: machine.Done, Delay: a.Delay, Reason: shorten(a.Reason)}
	if a.Only != nil {
		v.All = machine.Release
	}
	if err := checkDelay(a.Delay); err != nil || len(a.Only)+len(a.Retry)+len(a.Reject) == 0 {
		return v, err
	}

	// A batch can hold an event twice: from its topic, and redriven.
	places := map[Position][]machine.Place{}
	for item := range h.lease.Delivered() {
		at := h.positionOf(item.Place)
		places[at] = append(places[at], item.Place)
	}
	v.Except = map[machine.Place]machine.Exception{}
	for _, list := range []struct {
		name      string
		positions []Position
		outcome   machine.Outcome
	}{{"only", a.Only, machine.Done}, {"retry", a.Retry, machine.Retry}, {"reject", a.Reject, machine.Reject}} {
		for i, at := range list.positions {
			if places[at] == nil {
				return v, broker.Errorf(broker.CodeInvalidRequest,
					"%s[%d]: topic %.249q, partition %d, offset %d is not in this receipt's batch", list.name, i, at.Topic, at.Partition, at.Offset)
			}
			for _, place := range places[at] {
				if earlier, named := v.Except[place]; named && earlier.Outcome != list.outcome {
					return v, broker.Errorf(broker.CodeInvalidRequest, "%s[%d]: offset %d is already in another list", list.name, i, at.Offset)
				}
				v.Except[place] = machine.Exception{Outcome: list.outcome, Reason: shorten(a.Reasons[at])}
			}
		}
	}
	return v, nil
}

// positionOf returns the name under which an event was delivered.
func (h *holding) positionOf(p machine.Place) Position {
	if origin, redriven := h.origins[p]; redriven {
		return origin
	}
	return Position{Topic: p.Cursor.Topic, Partition: p.Cursor.ID.Index, Offset: p.Offset}
}

func shorten(reason string) string {
	return strings.Clone(strings.ToValidUTF8(reason[:min(len(reason), maxReasonBytes)], ""))
}

func checkDelay(delay *time.Duration) error {
	if delay != nil && (*delay < 0 || *delay > maxDelay) {
		return broker.Errorf(broker.CodeInvalidRequest, "delay is %s; it must be from 0s to 7d", *delay)
	}
	return nil
}
