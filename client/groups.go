package client

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// Group describes a consumer group and how far it has come.
type Group struct {
	Name           string   `json:"name"`
	Topics         []string `json:"topics"`
	Start          Start    `json:"start"`
	Order          string   `json:"order"`
	Lease          Duration `json:"lease"`
	Paused         bool     `json:"paused"`
	Backoff        Backoff  `json:"backoff"`
	MaxAttempts    int      `json:"max_attempts,omitempty"`
	DeadLetter     string   `json:"dead_letter,omitempty"`
	Filter         string   `json:"filter,omitempty"`
	SkipDuplicates Duration `json:"skip_duplicates,omitempty"`
	Push           *Push    `json:"push,omitempty"`

	// Kafka says that Kafka clients consume the group, or were the last to.
	Kafka bool  `json:"kafka,omitzero"`
	Lag   int64 `json:"lag"`
	// Redriving counts the dead letters that were handed back and are not finished.
	Redriving int64         `json:"redriving"`
	Offsets   []GroupOffset `json:"offsets"`
	Members   []Member      `json:"members"`
	Leases    []Lease       `json:"leases"`
	Blocked   []Block       `json:"blocked"`
	Gaps      []Gap         `json:"gaps"`
}

// Backoff bounds the delay before a failed event comes again.
type Backoff struct {
	Min Duration `json:"min,omitempty"`
	Max Duration `json:"max,omitempty"`
}

// Push has Weir deliver a group's events to a URL. Secret is never returned.
type Push struct {
	URL         string `json:"url,omitempty"`
	Secret      string `json:"secret,omitempty"`
	Concurrency int    `json:"concurrency,omitempty"`
}

// TopicPartition names a partition.
type TopicPartition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
}

// GroupOffset is a group's progress in a partition. Committed is the next offset to read.
type GroupOffset struct {
	TopicPartition
	Committed int64 `json:"committed"`
	End       int64 `json:"end"`
	Lag       int64 `json:"lag"`
}

// Member is a named consumer.
type Member struct {
	Name       string           `json:"name"`
	LastSeen   time.Time        `json:"last_seen"`
	Partitions []TopicPartition `json:"partitions"`
}

// Lease is a batch that a consumer holds.
type Lease struct {
	Consumer   string           `json:"consumer,omitempty"`
	Events     int              `json:"events"`
	Expires    time.Time        `json:"expires"`
	Partitions []TopicPartition `json:"partitions"`
}

// Block says what holds a partition up.
type Block struct {
	Position
	Cause  string    `json:"cause"`
	Since  time.Time `json:"since"`
	Detail string    `json:"detail"`
}

// GroupSettings are changes to a group. A nil field is left as it is.
type GroupSettings struct {
	Topics []string  `json:"topics,omitzero"`
	Start  *Start    `json:"start,omitempty"`
	Lease  *Duration `json:"lease,omitempty"`
	Paused *bool     `json:"paused,omitempty"`
	// Backoff changes the bounds that it sets.
	Backoff *Backoff `json:"backoff,omitempty"`

	// In the rest, a pointer to the zero value restores the default.

	// Order is "partition", "key" or "none".
	Order          *string   `json:"order,omitempty"`
	MaxAttempts    *int      `json:"max_attempts,omitempty"`
	DeadLetter     *string   `json:"dead_letter,omitempty"`
	Filter         *string   `json:"filter,omitempty"`
	SkipDuplicates *Duration `json:"skip_duplicates,omitempty"`
	// Push changes the fields that it sets.
	Push *Push `json:"push,omitempty"`
}

// GroupNames lists the groups.
func (c *Client) GroupNames(ctx context.Context) ([]string, error) {
	groups, err := list[struct{ Name string }](ctx, c, "groups")
	names := make([]string, len(groups))
	for i, group := range groups {
		names[i] = group.Name
	}
	return names, err
}

// Group describes one group.
func (c *Client) Group(ctx context.Context, name string) (Group, error) {
	return call[Group](ctx, c, http.MethodGet, route("/v1/groups/%s", name), nil, nil)
}

// SetGroup creates a group or changes its settings.
func (c *Client) SetGroup(ctx context.Context, name string, settings GroupSettings) (Group, error) {
	body, err := withNulls(settings, "order", "max_attempts", "dead_letter", "filter", "skip_duplicates", "push")
	if err != nil {
		return Group{}, err
	}
	return call[Group](ctx, c, http.MethodPut, route("/v1/groups/%s", name), nil, body)
}

// DeleteGroup removes a group and its offsets.
func (c *Client) DeleteGroup(ctx context.Context, name string) error {
	return c.remove(ctx, route("/v1/groups/%s", name), nil)
}

// Seek says where a group is to go: To a place in every partition, or to Offsets.
type Seek struct {
	To      Start      `json:"to,omitempty"`
	Offsets []Position `json:"offsets,omitempty"`
	// DryRun changes nothing.
	DryRun bool `json:"dry_run,omitempty"`
}

// SeekResult holds a group's offsets on either side of a seek.
type SeekResult struct {
	Before []Position `json:"before"`
	After  []Position `json:"after"`
}

// SeekGroup moves a group, and voids its leases.
func (c *Client) SeekGroup(ctx context.Context, name string, seek Seek) (SeekResult, error) {
	return call[SeekResult](ctx, c, http.MethodPost, route("/v1/groups/%s/seek", name), nil, seek)
}

// RedriveGroup hands up to limit dead letters back to their group, or all of
// them if limit is 0, and returns how many.
func (c *Client) RedriveGroup(ctx context.Context, name string, limit int) (int, error) {
	reply, err := call[struct{ Redriven int }](ctx, c, http.MethodPost, route("/v1/groups/%s/redrive", name), url.Values{"max": {unlessZero(limit)}}, nil)
	return reply.Redriven, err
}
