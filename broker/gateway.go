package broker

import (
	"context"
	"slices"
	"strings"
)

// CodeNotOwner means that another gateway must do this. See Locator.
const CodeNotOwner Code = "not_owner"

// Locator is the part of an Engine that says which of the gateways that share
// it may do what. An answer can be out of date at once: it is Commit that fences.
type Locator interface {
	// Locate returns the gateway on which Own(name) succeeds. For the name "" it
	// returns one that can commit without an Owner, and this one if it can.
	// While a name changes hands it fails with CodeUnavailable.
	Locate(ctx context.Context, name string) (Gateway, error)
	// LocateTxn returns the gateway that can add to a transaction and end it.
	LocateTxn(ctx context.Context, id TxnID) (Gateway, error)
	// WatchLocations sends on wake, without blocking, after Locate's answers change.
	WatchLocations(wake chan<- struct{}) (stop func())
}

// Gateway is one Weir process. The zero value is this one.
type Gateway struct {
	// URL is where the other gateways reach it.
	URL string
}

// IsSelf reports whether g is this process.
func (g Gateway) IsSelf() bool { return g.URL == "" }

// GroupName is the name under which a consumer group is owned.
func GroupName(group string) string { return "group/" + group }

// JobName is the name under which a job of some kind, such as "rule", is owned.
func JobName(kind, job string) string { return "job/" + kind + "/" + job }

// jobRoles begin the names of the groups that jobs work through: ROLE.JOB.
var jobRoles = []string{"alerts", "alerts-webhook", "alerts-email", "enricher", "connector"}

// Home returns the part of a name that decides which gateway owns it. An engine
// keeps names with the same home together, and moves them together.
//
// A job and its groups share one, because a commit is fenced by a single owner
// and a group's leases are in the memory of a single gateway.
func Home(name string) string {
	if group, ok := strings.CutPrefix(name, "group/"); ok {
		if role, job, ok := strings.Cut(group, "."); ok && slices.Contains(jobRoles, role) {
			return job
		}
	} else if rest, ok := strings.CutPrefix(name, "job/"); ok {
		_, job, _ := strings.Cut(rest, "/")
		return job
	}
	return name
}
