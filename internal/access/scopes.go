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

// Patterns selects names. Each is a whole name, or a prefix followed by "*".
type Patterns []string

// Match reports whether any pattern selects name.
func (p Patterns) Match(name string) bool {
	for _, pattern := range p {
		if prefix, open := strings.CutSuffix(pattern, "*"); name == pattern || open && strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

func (p Patterns) validate(field string) error {
	if len(p) > maxPatterns {
		return invalid(`%q has %d patterns; the limit is %d, and a prefix such as "orders*" covers many names`, field, len(p), maxPatterns)
	}
	for i, pattern := range p {
		name := pattern
		if prefix, open := strings.CutSuffix(pattern, "*"); open {
			name = prefix + "x"
		}
		if broker.CheckName(field, name) != nil {
			return invalid(`%s[%d] is %.64q; write a name such as "orders", a prefix such as "orders*", or "*"`, field, i, pattern)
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

// MayPublish reports whether events may be added to a topic.
func (s *Scopes) MayPublish(topic string) bool { return s.Admin || s.Publish.Match(topic) }

// MayConsume reports whether a topic's events may be read.
func (s *Scopes) MayConsume(topic string) bool { return s.Admin || s.Consume.Match(topic) }

// MayConsumeAll reports whether no topic is out of reach.
func (s *Scopes) MayConsumeAll() bool { return s.Admin || slices.Contains(s.Consume, "*") }

// MaySee reports whether a topic may be listed and described.
func (s *Scopes) MaySee(topic string) bool { return s.MayPublish(topic) || s.MayConsume(topic) }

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
