package history

// checkWrites holds each write's outcome against what became of its events.
func (c *checker) checkWrites() {
	for _, w := range c.Writes {
		var read, missing *fate
		for _, e := range w.Events {
			f := c.events[e.Value]
			if f.read {
				read = f
			}
			switch {
			case f.final || c.removable(f):
			case f.committed():
				c.reportMissing(f)
			default:
				missing = f
			}
		}
		if read != nil && w.Outcome == Refused {
			c.report(NothingRefused, "%q was read at %s", read.Value, read.at)
		}
		if read != nil && missing != nil {
			c.report(WritesAreWhole, "%q was read, but %q of the same write is missing", read.Value, missing.Value)
		}
	}
}

// reportMissing follows Jepsen in calling an event lost if readers saw it or went
// past it, and unseen if they never came that far.
func (c *checker) reportMissing(f *fate) {
	var log Log
	if f.at != nil && c.logs[f.at.Partition] != nil {
		log = *c.logs[f.at.Partition]
	}
	switch n := len(log.Records); {
	case log.Compacted:
		c.report(LatestIsKept, "%q at %s is gone, and nothing later has the key %q", f.Value, f.at, f.Key)
	case f.read || n > 0 && log.Records[n-1].Offset >= f.at.Offset:
		c.report(NothingLost, "%q at %s is gone", f.Value, f.at)
	default:
		c.report(NothingUnseen, "%q at %v was never read", f.Value, f.at)
	}
}

// checkProducerOrder requires that, in each partition, an event follows those
// before it in its write and those of its producer's acknowledged writes. A write
// whose outcome is unknown may still be on its way, so later ones can pass it.
func (c *checker) checkProducerOrder() {
	type stream struct {
		producer  string
		partition Partition
	}
	acknowledged := map[stream]*fate{} // the last event of each
	for _, w := range c.Writes {
		within := map[stream]*fate{}
		for _, e := range w.Events {
			f := c.events[e.Value]
			if f.at == nil || !f.committed() {
				continue
			}
			s := stream{w.Producer, f.at.Partition}
			for _, before := range []*fate{acknowledged[s], within[s]} {
				if before != nil && before.at.Offset > f.at.Offset {
					c.report(ProducerOrder, "%q at %s was sent before %q at %s", before.Value, before.at, f.Value, f.at)
				}
			}
			within[s] = f
		}
		if w.Outcome == Acknowledged {
			for s, f := range within {
				acknowledged[s] = f
			}
		}
	}
}
