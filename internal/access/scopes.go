// Package access says who a caller is and what they may do.
//
// A caller presents the administrator's token, a token that Weir issued, or a
// JWT from an OIDC issuer. Each becomes a Principal. Only hashes of tokens are
// kept, and a known token costs one hash and one map lookup, with no lock. The
// package also holds quotas, the audit log and the server's certificate. Which
// scope a route needs is for package api to say.
package access

import (
	"cmp"
	"slices"
	"strings"

	"github.com/eventweir/weir/broker"
)

// The failures of access.
const (
	CodeUnauthorized  broker.Code = "unauthorized"
	CodeQuotaExceeded broker.Code = "quota_exceeded"
	CodeTokenNotFound broker.Code = "token_not_found"
)

const maxPatterns = 100

// Patterns selects names. Each is a whole name, or a prefix followed by "*" or "*.dead".
type Patterns []string

// Match reports whether any pattern selects name.
func (p Patterns) Match(name string) bool {
	return slices.ContainsFunc(p, func(pattern string) bool { return selects(pattern, name) })
}

func selects(pattern, name string) bool {
	prefix, suffix, open := strings.Cut(pattern, "*")
	rest, begins := strings.CutPrefix(name, prefix)
	return name == pattern || open && begins && strings.HasSuffix(rest, suffix)
}

func isDeadLetters(name string) bool { return strings.HasSuffix(name, broker.DeadLetterSuffix) }

func (p Patterns) validate(field string) error {
	if len(p) > maxPatterns {
		return invalid(`%q has %d patterns; the limit is %d, and a prefix such as "orders*" covers many names`, field, len(p), maxPatterns)
	}
	for i, pattern := range p {
		name := pattern
		if prefix, suffix, open := strings.Cut(pattern, "*"); open && (suffix == "" || suffix == broker.DeadLetterSuffix) {
			name = prefix + "x" + suffix
		}
		if broker.CheckName(field, name) != nil {
			return invalid(`%s[%d] is %.64q; write a name such as "orders", a prefix such as "orders*", "*", or "orders*.dead" for dead letters`, field, i, pattern)
		}
	}
	return nil
}

// Scopes is what a caller may do. The zero value allows nothing.
type Scopes struct {
	// Publish and Consume select topics, and Groups consumer groups.
	Publish Patterns `json:"publish,omitempty"`
	Consume Patterns `json:"consume,omitempty"`
	Groups  Patterns `json:"groups,omitempty"`
	// Customer opens that customer's thresholds and alerts, and excludes all other scopes.
	Customer string `json:"customer,omitempty"`
	// Monitor opens the metrics, and Admin everything.
	Monitor bool `json:"monitor,omitempty"`
	Admin   bool `json:"admin,omitempty"`
}

// MayPublish reports whether events may be added to a topic. A redrive trusts a dead
// letter to say which topic it came from, so only a pattern that asks for such topics selects them.
func (s *Scopes) MayPublish(topic string) bool {
	return s.Admin || slices.ContainsFunc(s.Publish, func(pattern string) bool {
		return selects(pattern, topic) && (!isDeadLetters(topic) || isDeadLetters(pattern))
	})
}

// ExplainPublish returns what to add to a refusal by MayPublish, where the scopes seem to allow it.
func (s *Scopes) ExplainPublish(topic string) string {
	if !isDeadLetters(topic) || !s.Publish.Match(topic) {
		return ""
	}
	return `; a redrive hands dead letters on as other topics' events, so only a name or a pattern that ends in ".dead" covers this topic`
}

// MayConsume reports whether a topic's events may be read.
func (s *Scopes) MayConsume(topic string) bool { return s.Admin || s.Consume.Match(topic) }

// MayConsumeAll reports whether no topic is out of reach.
func (s *Scopes) MayConsumeAll() bool { return s.Admin || slices.Contains(s.Consume, "*") }

// MaySee reports whether a topic may be listed and described.
func (s *Scopes) MaySee(topic string) bool { return s.Publish.Match(topic) || s.MayConsume(topic) }

// MayUse reports whether a group's name is in scope. Its topics must be, too.
func (s *Scopes) MayUse(group string) bool { return s.Admin || s.Groups.Match(group) }

// HasNames reports whether any topic or group is in scope.
func (s *Scopes) HasNames() bool { return s.Admin || len(s.Publish)+len(s.Consume)+len(s.Groups) > 0 }

func (s *Scopes) validate() error {
	switch {
	case s.Customer != "" && (s.HasNames() || s.Monitor):
		return invalid(`a token with "customer" reaches that customer's routes alone; leave out its other scopes`)
	case s.Admin && len(s.Publish)+len(s.Consume)+len(s.Groups) > 0:
		return invalid(`"admin" allows everything, so "publish", "consume" and "groups" would not limit it; give one or the other`)
	}
	return cmp.Or(s.Publish.validate("publish"), s.Consume.validate("consume"), s.Groups.validate("groups"), broker.CheckLabel("customer", s.Customer))
}

func invalid(format string, args ...any) error {
	return broker.Errorf(broker.CodeInvalidRequest, format, args...)
}

func unauthorized(format string, args ...any) error {
	return broker.Errorf(CodeUnauthorized, format, args...)
}
