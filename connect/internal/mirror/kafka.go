package mirror

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/kafka"
	"github.com/eventweir/weir/internal/site"
	"github.com/eventweir/weir/internal/watch"
)

// cluster is a Kafka cluster as a site.Site.
type cluster struct {
	opts    []kgo.Opt
	client  *kgo.Client
	admin   *kadm.Client
	journal *journal
}

func newCluster(opts []kgo.Opt) (*cluster, error) {
	c := &cluster{opts: append(opts, kgo.MetadataMinAge(50*time.Millisecond))}
	// Its callers try again themselves, and would rather report the cause than a timeout.
	var err error
	if c.client, err = c.newClient(kgo.RetryTimeout(2 * time.Second)); err != nil {
		return nil, err
	}
	c.admin, c.journal = kadm.NewClient(c.client), newJournal(c)
	return c, nil
}

func (c *cluster) newClient(opts ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(slices.Concat(c.opts, opts)...)
}

func (c *cluster) Close() {
	c.journal.close()
	c.client.Close()
}

// layout is what one broker says of the cluster. Its topics have no settings but their partitions.
type layout struct {
	cluster string
	brokers int
	topics  map[string]site.Topic
}

// describe asks for the named topics, or for all if names is nil. It uses no
// cache, since an id that is out of date could double a copy.
func (c *cluster) describe(ctx context.Context, names []string) (layout, error) {
	request := kmsg.NewPtrMetadataRequest()
	if names != nil {
		request.Topics = make([]kmsg.MetadataRequestTopic, len(names))
	}
	for i := range names {
		request.Topics[i].Topic = &names[i]
	}
	response, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return layout{}, fmt.Errorf(`no answer from Kafka (check the brokers, "tls" and "sasl"): %w`, err)
	}
	l := layout{cluster: *cmp.Or(response.ClusterID, new("")), brokers: len(response.Brokers), topics: map[string]site.Topic{}}
	for _, t := range response.Topics {
		switch err := kerr.ErrorForCode(t.ErrorCode); {
		case t.Topic == nil, errors.Is(err, kerr.UnknownTopicOrPartition), errors.Is(err, kerr.LeaderNotAvailable):
			continue
		case err != nil:
			return l, fmt.Errorf("topic %q: %w", *t.Topic, err)
		}
		id := broker.TopicID(t.TopicID)
		if id == (broker.TopicID{}) { // before Kafka 2.8
			sum := sha256.Sum256([]byte(l.cluster + "/" + *t.Topic))
			copy(id[:], sum[:])
		}
		l.topics[*t.Topic] = site.Topic{ID: id, Name: *t.Topic, Settings: site.Settings{Partitions: int32(len(t.Partitions))}}
	}
	return l, nil
}

func (c *cluster) Topics(ctx context.Context, q site.Query) (site.Catalog, error) {
	l, err := c.describe(ctx, nil)
	if err != nil {
		return site.Catalog{}, err
	}
	catalog := site.Catalog{Site: "kafka/" + l.cluster, Markers: true}
	var names []string
	for name := range l.topics {
		if q.Has(name) && !kafka.IsKafkasOwn(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	topics, err := c.withSettings(ctx, l, names)
	if err != nil {
		return catalog, err
	}
	var bounds map[string][]broker.Bounds
	if q.Offsets {
		if bounds, err = c.bounds(ctx, names); err != nil {
			return catalog, err
		}
	}
	for _, t := range topics {
		entry := site.Entry{Topic: t}
		for _, b := range bounds[t.Name] {
			entry.Offsets = append(entry.Offsets, site.Span{From: b.Start, To: b.Stable})
		}
		catalog.Topics = append(catalog.Topics, entry)
	}
	return catalog, nil
}

// withSettings leaves out the topics that have gone since l was made.
func (c *cluster) withSettings(ctx context.Context, l layout, names []string) (topics []site.Topic, _ error) {
	if len(names) == 0 {
		return nil, nil
	}
	described, err := c.admin.DescribeTopicConfigs(ctx, names...)
	if err != nil {
		return nil, fmt.Errorf("read the configs of Kafka's topics: %w", err)
	}
	for _, d := range described {
		if errors.Is(d.Err, kerr.UnknownTopicOrPartition) {
			continue
		} else if d.Err != nil {
			return nil, fmt.Errorf("read the configs of topic %q: %w", d.Name, d.Err)
		}
		configs, t := kafka.Configs{}, l.topics[d.Name]
		for _, config := range d.Configs {
			configs[config.Key] = config.MaybeValue()
		}
		t = site.TopicOf(broker.Topic{ID: t.ID, Name: t.Name, Config: configs.TopicConfig(t.Partitions, 1)})
		t.Restamps = configs["message.timestamp.type"] == "LogAppendTime"
		topics = append(topics, t)
	}
	return topics, nil
}

// bounds leaves out the topics that do not exist.
func (c *cluster) bounds(ctx context.Context, names []string) (map[string][]broker.Bounds, error) {
	all := map[string][]broker.Bounds{}
	if len(names) == 0 { // which kadm would take for all
		return all, nil
	}
	// In this order, none can be found past the next.
	for _, part := range []struct {
		list  func(context.Context, ...string) (kadm.ListedOffsets, error)
		field func(*broker.Bounds) *int64
	}{
		{c.admin.ListStartOffsets, func(b *broker.Bounds) *int64 { return &b.Start }},
		{c.admin.ListCommittedOffsets, func(b *broker.Bounds) *int64 { return &b.Stable }},
		{c.admin.ListEndOffsets, func(b *broker.Bounds) *int64 { return &b.End }},
	} {
		listed, err := part.list(ctx, names...)
		if err != nil {
			return nil, fmt.Errorf("list Kafka's offsets: %w", err)
		}
		for name, partitions := range listed {
			if _, known := all[name]; !known {
				all[name] = make([]broker.Bounds, len(partitions))
			}
			// A broker may not know of a new partition yet, and that must not look like an end of 0.
			all[name] = all[name][:min(len(all[name]), len(partitions))]
			for index, p := range partitions {
				switch {
				case index < 0 && errors.Is(p.Err, kerr.UnknownTopicOrPartition):
					all[name] = nil
				case p.Err != nil:
					return nil, fmt.Errorf("list the offsets of topic %q, partition %d: %w", name, index, p.Err)
				case int(index) < len(all[name]):
					*part.field(&all[name][index]) = p.Offset
				}
			}
		}
	}
	return all, nil
}

// boundsOf describes one partition, and waits a while for a broker that has yet to hear of it.
func (c *cluster) boundsOf(ctx context.Context, topic string, partition int32) (b broker.Bounds, err error) {
	err = settle(ctx, func() error {
		all, err := c.bounds(ctx, []string{topic})
		if err == nil && int(partition) >= len(all[topic]) {
			return fmt.Errorf("topic %q, partition %d: %w", topic, partition, kerr.UnknownTopicOrPartition)
		} else if err == nil {
			b = all[topic][partition]
		}
		return err
	})
	return b, err
}

// checksEpochs reports whether the brokers can say where a leader epoch ends, as all of Kafka's can from 2.1.
func (c *cluster) checksEpochs(ctx context.Context) (bool, error) {
	versions, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, c.client)
	if err != nil {
		return false, fmt.Errorf("ask for Kafka's versions: %w", err)
	}
	return slices.ContainsFunc(versions.ApiKeys, func(k kmsg.ApiVersionsResponseApiKey) bool {
		return k.ApiKey == kmsg.OffsetForLeaderEpoch.Int16() && k.MaxVersion >= 2
	}), nil
}

// settle repeats a request for as long as a change can take to reach every broker.
func settle(ctx context.Context, try func() error) error {
	for deadline := time.Now().Add(5 * time.Second); ; {
		err := try()
		if !kerr.IsRetriable(err) || time.Now().After(deadline) || !watch.Sleep(ctx, minPause) {
			return err
		}
	}
}

func (c *cluster) EnsureTopic(ctx context.Context, name string, like site.Settings) (t site.Topic, _ error) {
	const leastSegmentBytes = 1 << 20 // Kafka's own, from 4.1
	like.SegmentBytes = max(like.SegmentBytes, leastSegmentBytes)
	l, err := c.ensure(ctx, name, like.Partitions, kafka.ConfigsOf(like.Over(broker.DefaultTopicConfig())))
	if err != nil {
		return t, err
	}
	err = settle(ctx, func() error {
		topics, err := c.withSettings(ctx, l, []string{name})
		if len(topics) == 0 {
			return cmp.Or(err, error(kerr.UnknownTopicOrPartition))
		}
		t = topics[0]
		return nil
	})
	return t, err
}

// ensure returns a layout that has the topic. A new one survives the loss of a
// broker wherever there are enough for that, whatever the cluster's defaults.
func (c *cluster) ensure(ctx context.Context, name string, partitions int32, configs kafka.Configs) (layout, error) {
	l, err := c.describe(ctx, []string{name})
	if err != nil {
		return l, err
	}
	switch t, exists := l.topics[name]; {
	case t.Partitions >= partitions:
		return l, nil
	case exists:
		grown, growErr := c.admin.UpdatePartitions(ctx, int(partitions), name)
		err = cmp.Or(growErr, grown.Error())
	default:
		replicas := min(l.brokers, 3)
		values := map[string]*string{}
		for name, value := range configs {
			values[name] = &value
		}
		values[kafka.MinInsyncReplicas], values[kafka.UncleanElection] = new(strconv.Itoa(max(replicas-1, 1))), new("false")
		var created kadm.CreateTopicResponse
		if created, err = c.admin.CreateTopic(ctx, partitions, int16(replicas), values, name); created.ErrMessage != "" {
			err = fmt.Errorf("%w: %s", created.Err, strings.TrimSpace(created.ErrMessage))
		}
	}
	if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) && !errors.Is(err, kerr.InvalidPartitions) { // another gateway was quicker
		return l, err
	}
	err = settle(ctx, func() (err error) {
		if l, err = c.describe(ctx, []string{name}); err == nil && l.topics[name].Partitions < partitions {
			return kerr.UnknownTopicOrPartition
		}
		return err
	})
	return l, err
}

func (c *cluster) Trace(ctx context.Context, p site.Probe) (site.Traced, error) {
	b, err := c.boundsOf(ctx, p.Name, p.Partition)
	if err != nil {
		return site.Traced{}, err
	}
	reader := c.NewReader()
	defer reader.Close()
	return p.Run(ctx, reader, b)
}
