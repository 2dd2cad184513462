package api

import "github.com/go-json-experiment/json/jsontext"

// The bodies that carry events are read and written by hand, for speed. These
// types describe them in the OpenAPI description. The tests read every such
// reply into them and refuse unknown members, so the two cannot drift apart.

type newEvent struct {
	// Any JSON; null is a tombstone. Give exactly one of value, text and base64.
	Value jsontext.Value `json:"value,omitempty"`
	// Stored as its UTF-8 bytes.
	Text   *string `json:"text,omitempty"`
	Base64 []byte  `json:"base64,omitempty" swaggertype:"string" format:"byte"`
	// Chooses the partition. A number stands for its digits.
	Key       *string `json:"key,omitempty" example:"alice"`
	KeyBase64 []byte  `json:"key_base64,omitempty" swaggertype:"string" format:"byte"`
	// Overrides the key's choice.
	Partition int32 `json:"partition,omitempty"`
	// Deduplicated within the topic's window; by default a new UUIDv7.
	ID   string `json:"id,omitempty" maxLength:"256"`
	Type string `json:"type,omitempty" example:"order.created"`
	// RFC 3339 or epoch milliseconds; by default now.
	Time instant `json:"time,omitempty" swaggertype:"string" format:"date-time"`
	// For each name a string, null, {"base64": …}, or an array of these.
	Headers jsontext.Value `json:"headers,omitempty" swaggertype:"object"`
} // @name NewEvent

type addressedEvent struct {
	Topic string `json:"topic" example:"orders"`
	newEvent
} // @name AddressedEvent

type storedEvent struct {
	addressedEvent
	Offset int64 `json:"offset"`
	// When the event arrived.
	Received instant `json:"received" swaggertype:"string" format:"date-time"`
	// In a group, which delivery this is, from 1.
	Attempt int `json:"attempt,omitempty"`
} // @name Event

type commitRequest struct {
	Events []addressedEvent `json:"events,omitempty"`
	Ack    *commitAck       `json:"ack,omitempty"`
} // @name CommitRequest

type publishReply struct {
	// Result i describes event i.
	Results []publishResult `json:"results"`
} // @name PublishReply

type publishResult struct {
	ID        string `json:"id"`
	Partition int32  `json:"partition"`
	// Absent under acks=0.
	Offset int64 `json:"offset,omitempty"`
	// The id was stored before, at this place.
	Duplicate bool `json:"duplicate,omitempty"`
} // @name PublishResult

type readReply struct {
	Events []storedEvent `json:"events"`
	// The offset to read next.
	Next int64 `json:"next"`
	// Present if the offset asked for has been removed.
	Gaps []gap `json:"gaps,omitempty"`
} // @name ReadReply

type alertPage struct {
	// Each event's value is the alert.
	Alerts []storedEvent `json:"alerts"`
	// The "after" of the next page. A page may be short or empty before the last.
	Next string `json:"next,omitempty"`
} // @name AlertPage

type pollReply struct {
	Events []storedEvent `json:"events"`
	// Absent with no events, and under commit=auto.
	Receipt      string  `json:"receipt,omitempty"`
	LeaseExpires instant `json:"lease_expires,omitempty" swaggertype:"string" format:"date-time"`
	// Why there are no events.
	Reason string `json:"reason,omitempty" enums:"caught_up,leased,backoff,paused,no_topic,overloaded"`
	// Present if events were removed before the group read them.
	Gaps []gap `json:"gaps,omitempty"`
} // @name PollReply
