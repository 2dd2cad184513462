package api

import "github.com/eventweir/weir/groups"

type groupDescription struct {
	Name string `json:"name" example:"billing"`
	groupSettings
	// Kafka clients consume the group, or were the last to.
	Kafka bool `json:"kafka,omitzero" validate:"optional"`
	// Offsets not yet acknowledged, over all partitions.
	Lag int64 `json:"lag"`
	// Dead letters that were handed back and are not yet finished.
	Redriving int64         `json:"redriving"`
	Offsets   []groupOffset `json:"offsets"`
	Members   []member      `json:"members"`
	Leases    []lease       `json:"leases"`
	// What holds partitions up.
	Blocked []block `json:"blocked"`
	// The latest gap of each partition that has had one.
	Gaps []gap `json:"gaps"`
} // @name Group

type groupOffset struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// The first offset that is not acknowledged.
	Committed int64 `json:"committed"`
	End       int64 `json:"end"`
	Lag       int64 `json:"lag"`
} // @name GroupOffset

type member struct {
	Name       string           `json:"name"`
	LastSeen   instant          `json:"last_seen" swaggertype:"string" format:"date-time"`
	Partitions []topicPartition `json:"partitions"`
} // @name Member

type lease struct {
	// Absent for an anonymous worker.
	Consumer   string           `json:"consumer,omitempty"`
	Events     int              `json:"events"`
	Expires    instant          `json:"expires" swaggertype:"string" format:"date-time"`
	Partitions []topicPartition `json:"partitions"`
} // @name Lease

type topicPartition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
} // @name TopicPartition

type block struct {
	position
	Cause  string  `json:"cause" enums:"event,transaction,member,unreadable,look_ahead"`
	Since  instant `json:"since" swaggertype:"string" format:"date-time"`
	Detail string  `json:"detail"`
} // @name Block

// gap reports offsets that were removed before they were read.
type gap struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// The first offset that was missed.
	From int64 `json:"from"`
	// The first offset that is still there.
	To int64 `json:"to"`
} // @name Gap

func describeGroup(d groups.Description) groupDescription {
	partition := func(p groups.TopicPartition) topicPartition { return topicPartition(p) }
	return groupDescription{
		Name:          d.Name,
		groupSettings: settingsOf(d.Settings),
		Kafka:         d.Kafka,
		Lag:           d.Lag,
		Redriving:     d.Redriving,
		Offsets: convert(d.Offsets, func(o groups.Offset) groupOffset {
			return groupOffset{Topic: o.Topic, Partition: o.Partition, Committed: o.Committed, End: o.End, Lag: o.Lag}
		}),
		Members: convert(d.Members, func(m groups.Member) member {
			return member{Name: m.Name, LastSeen: instant(m.LastSeen), Partitions: convert(m.Partitions, partition)}
		}),
		Leases: convert(d.Leases, func(l groups.Lease) lease {
			return lease{Consumer: l.Consumer, Events: l.Events, Expires: instant(l.Expires), Partitions: convert(l.Partitions, partition)}
		}),
		Blocked: convert(d.Blocked, func(b groups.Block) block {
			return block{position: position(b.Position), Cause: b.Cause, Since: instant(b.Since), Detail: b.Detail}
		}),
		Gaps: convert(d.Gaps, func(g groups.Gap) gap { return gap(g) }),
	}
}
