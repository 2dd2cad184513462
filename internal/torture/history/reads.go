package history

import "slices"

// checkReads requires that a read returns, in order, all that its offsets hold.
func (c *checker) checkReads() {
	for _, read := range c.Reads {
		returned, next := map[int64]bool{}, read.From
		for _, r := range read.Records {
			if r.Offset < next {
				c.report(NoGoingBack, "a read that had come to %d returned %s", next, r.Position)
			}
			returned[r.Offset], next = true, r.Offset+1
		}
		if read.Next < next {
			c.report(NoGoingBack, "a read of %v that had come to %d was sent back to %d", read.Partition, next, read.Next)
		}
		for _, r := range c.between(read.Partition, read.From, read.Next) {
			log := c.logs[r.Partition]
			compactedAway := log != nil && log.Compacted && !c.events[r.Value].final
			if !returned[r.Offset] && !compactedAway && !c.excused(r.Position, read.Gaps) {
				c.report(NoSkipping, "a read from %d to %d left out %s", read.From, read.Next, r.Position)
			}
		}
	}
}

// consumption is what one group did.
type consumption struct {
	Group
	polls []Poll
	gaps  []Gap
	// processed holds, by the value of an input, the write that acknowledged it.
	processed map[string]*Write
	// acks holds, by the value of an input, its acknowledgements without an output.
	acks map[string][]Ack
	// previous holds, by value, the record that the group's order puts just before.
	previous map[string]Record
}

func (c *checker) checkGroup(group Group) {
	g := &consumption{Group: group, processed: map[string]*Write{}, acks: map[string][]Ack{}, previous: map[string]Record{}}
	for _, p := range c.Polls {
		if p.Group == g.Name {
			g.polls, g.gaps = append(g.polls, p), append(g.gaps, p.Gaps...)
		}
	}
	c.checkOutputs(g)
	c.checkAcks(g)
	c.checkInputs(g)
	c.checkPolls(g)
}

// checkOutputs requires that no input has two outputs.
func (c *checker) checkOutputs(g *consumption) {
	for _, w := range c.Writes {
		for _, e := range w.Events {
			if f := c.events[e.Value]; w.Group == g.Name && f.committed() {
				if g.processed[e.Input] != nil {
					c.report(ProcessedOnce, "%s processed %q twice", g.Name, e.Input)
				} else {
					g.processed[e.Input] = f.write
				}
			}
		}
	}
}

// checkAcks requires that only one delivery of an input is acknowledged.
func (c *checker) checkAcks(g *consumption) {
	for _, ack := range c.Acks {
		if ack.Group != g.Name {
			continue
		}
		rival := func(other Ack) bool { return other.Confirmed && other.Receipt != ack.Receipt }
		for _, r := range ack.Records {
			if ack.Confirmed && (g.processed[r.Value] != nil || slices.ContainsFunc(g.acks[r.Value], rival)) {
				c.report(ProcessedOnce, "%s acknowledged two deliveries of %s", g.Name, r.Position)
			}
			g.acks[r.Value] = append(g.acks[r.Value], ack)
		}
	}
}

// mayBeDone reports whether an input's acknowledgement may have been stored by a tick.
func (g *consumption) mayBeDone(input string, by Tick) bool {
	w := g.processed[input]
	return w != nil && w.Began < by || slices.ContainsFunc(g.acks[input], func(a Ack) bool { return a.Began < by })
}

// isDone reports whether a poll that begins at a tick must not get an input. An
// Ack counts from its beginning, since to be confirmed it must have had the lease.
func (g *consumption) isDone(input string, at Tick) bool {
	w := g.processed[input]
	return w != nil && w.Outcome == Acknowledged && w.Ended < at ||
		slices.ContainsFunc(g.acks[input], func(a Ack) bool { return a.Confirmed && a.Began < at })
}

// checkInputs requires that every input has an output or an Ack, or was reported in a gap.
func (c *checker) checkInputs(g *consumption) {
	for partition, records := range c.committed {
		if !slices.Contains(g.Topics, partition.Topic) {
			continue
		}
		last := map[string]Record{} // of each key, or under "" of the partition
		for _, r := range records {
			if g.processed[r.Value] == nil && g.acks[r.Value] == nil && !c.excused(r.Position, g.gaps) {
				c.report(ProcessedOnce, "%s never processed %q at %s, nor heard of a gap there", g.Name, r.Value, r.Position)
			}
			lane := ""
			if g.Order == "key" {
				lane = r.Key
			}
			if before, ok := last[lane]; ok && g.Order != "none" {
				g.previous[r.Value] = before
			}
			last[lane] = r
		}
	}
}

// checkPolls requires that an event does not come after its acknowledgement, and
// comes only once the one before it is in the same batch or being acknowledged.
func (c *checker) checkPolls(g *consumption) {
	for _, p := range g.polls {
		inBatch := map[string]bool{}
		for _, r := range p.Records {
			if inBatch[r.Value] || g.isDone(r.Value, p.Began) {
				c.report(NoGoingBack, "%s got %s again at tick %d", g.Name, r.Position, p.Ended)
			}
			inBatch[r.Value] = true

			before, ordered := g.previous[r.Value]
			if ordered && !g.mayBeDone(before.Value, p.Ended) && !inBatch[before.Value] && !c.excused(before.Position, g.gaps) {
				c.report(NoSkipping, "%s got %s at tick %d, while %s was unfinished", g.Name, r.Position, p.Ended, before.Position)
			}
		}
	}
}
