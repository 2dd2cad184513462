package machine

import "time"

// InUse reports whether a lease is running or a consumer is expected back.
func (g *Group) InUse(now time.Time) bool {
	for l := range g.Leases() {
		if l.Expires.After(now) {
			return true
		}
	}
	for _, m := range g.members {
		if m.lastSeen.Add(m.patience).After(now) {
			return true
		}
	}
	return false
}
