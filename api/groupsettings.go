package api

import (
	"cmp"
	"net/url"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

// groupSettings is a group's configuration. A request gives the fields that it
// changes, and a reply gives all but the secret.
type groupSettings struct {
	Topics *[]string `json:"topics,omitempty" example:"orders"`
	// Where the group begins: "earliest", "latest" or a time. Changing it moves nothing.
	Start *point `json:"start,omitempty" swaggertype:"string" example:"earliest"`
	// What a lease excludes other consumers from.
	Order   nullable[groups.Order] `json:"order,omitzero" validate:"optional" swaggertype:"string" enums:"partition,key,none" extensions:"x-nullable"`
	Lease   *duration              `json:"lease,omitempty" swaggertype:"string" example:"30s"`
	Paused  *bool                  `json:"paused,omitempty" example:"false"`
	Backoff backoff                `json:"backoff,omitempty"`
	// Failures of its own after which an event is dead-lettered; null is no limit, or 20 with push.
	MaxAttempts nullable[int] `json:"max_attempts,omitzero" validate:"optional" swaggertype:"integer" example:"5" extensions:"x-nullable"`
	// The topic for dead letters; null selects "{group}.dead".
	DeadLetter nullable[string] `json:"dead_letter,omitzero" validate:"optional" swaggertype:"string" example:"billing.dead" extensions:"x-nullable"`
	// A CEL expression; the group skips the events for which it is false.
	Filter nullable[string] `json:"filter,omitzero" validate:"optional" swaggertype:"string" example:"value.total > 100" extensions:"x-nullable"`
	// How long an acknowledged id is not delivered again.
	SkipDuplicates nullable[duration] `json:"skip_duplicates,omitzero" validate:"optional" swaggertype:"string" example:"1h" extensions:"x-nullable"`
	// Makes Weir deliver to a URL, in place of polls.
	Push nullable[pushSettings] `json:"push,omitzero" validate:"optional" extensions:"x-nullable"`
} // @name GroupSettings

// backoff bounds the delay before a failed event is delivered again.
type backoff struct {
	Min *duration `json:"min,omitempty" swaggertype:"string" example:"100ms"`
	Max *duration `json:"max,omitempty" swaggertype:"string" example:"1m"`
} // @name Backoff

type pushSettings struct {
	URL *string `json:"url,omitempty" example:"https://example.com/hooks/orders"`
	// Signs each request as Standard Webhooks specifies. It is never returned.
	Secret nullable[string] `json:"secret,omitzero" validate:"optional" swaggertype:"string" extensions:"x-nullable"`
	// Most requests in flight; null selects the default.
	Concurrency nullable[int] `json:"concurrency,omitzero" validate:"optional" swaggertype:"integer" example:"8" extensions:"x-nullable"`
} // @name PushSettings

// validate refuses a limit of 0, which package groups would take to mean none.
func (g groupSettings) validate() error {
	if limit := g.MaxAttempts.value; limit != nil && *limit < 1 {
		return broker.Errorf(broker.CodeInvalidConfig, "max_attempts is %d; give 1 or more, or null for the default", *limit)
	}
	return nil
}

// applyTo leaves a push that is given, and not null, to pushSettings.over.
func (g groupSettings) applyTo(s *groups.Settings) {
	assign(&s.Topics, g.Topics)
	assign(&s.Start, (*groups.Point)(g.Start))
	g.Order.applyTo(&s.Order)
	if g.Order.value == nil {
		s.Order = cmp.Or(s.Order, groups.OrderPartition)
	}
	assign(&s.Lease, (*time.Duration)(g.Lease))
	assign(&s.Paused, g.Paused)
	assign(&s.Backoff.Min, (*time.Duration)(g.Backoff.Min))
	assign(&s.Backoff.Max, (*time.Duration)(g.Backoff.Max))
	g.MaxAttempts.applyTo(&s.MaxAttempts)
	g.DeadLetter.applyTo(&s.DeadLetter)
	g.Filter.applyTo(&s.Filter)
	g.SkipDuplicates.applyTo((*duration)(&s.SkipDuplicates))
	if g.Push.given && g.Push.value == nil {
		s.Push = groups.Push{}
	}
}

// over returns base with the fields that p gives.
func (p pushSettings) over(base groups.Push) (groups.Push, error) {
	if p.URL != nil {
		given, _ := json.Marshal(pushAddress{*p.URL}) // it has just been read from JSON
		kept, err := decodeDefinition(given, &pushAddress{base.URL})
		if err != nil {
			return base, broker.Errorf(broker.CodeOf(err), "push.%w", err)
		}
		base.URL = kept.URL
	}
	p.Secret.applyTo(&base.Secret)
	p.Concurrency.applyTo(&base.Concurrency)
	return base, nil
}

// pushAddress is the one part of a group's settings in which replies show a stand-in.
type pushAddress struct {
	URL string `json:"url"`
}

// Redacted hides the password.
func (a pushAddress) Redacted() pushAddress {
	if u, err := url.Parse(a.URL); err == nil && u.User != nil {
		a.URL = u.Redacted()
	}
	return a
}

// originOf leaves out the path and query of a URL, where many receivers put their secret.
func originOf(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return (&url.URL{Scheme: u.Scheme, Host: u.Host}).String()
}

func settingsOf(s groups.Settings) groupSettings {
	var push pushSettings
	if s.Push.URL != "" {
		push = pushSettings{URL: new(pushAddress{s.Push.URL}.Redacted().URL), Concurrency: nullIfZero(s.Push.Concurrency)}
	}
	return groupSettings{
		Topics:         new(s.Topics),
		Start:          new(point(s.Start)),
		Order:          nullIfZero(s.Order),
		Lease:          new(duration(s.Lease)),
		Paused:         new(s.Paused),
		Backoff:        backoff{Min: new(duration(s.Backoff.Min)), Max: new(duration(s.Backoff.Max))},
		MaxAttempts:    nullIfZero(s.MaxAttempts),
		DeadLetter:     nullIfZero(s.DeadLetter),
		Filter:         nullIfZero(s.Filter),
		SkipDuplicates: nullIfZero(duration(s.SkipDuplicates)),
		Push:           nullIfZero(push),
	}
}
