package site

import (
	"context"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
)

// shortLog is a partition that ends at offset 4, and whose records from newer on arrived after the reader's last.
type shortLog struct {
	broker.Engine
	newer int64
}

func (shortLog) Epoch() string { return "e" }

func (shortLog) Bounds(context.Context, broker.TopicID) ([]broker.Bounds, error) {
	return []broker.Bounds{{Stable: 4, End: 4}}, nil
}

func (l shortLog) OffsetAt(context.Context, broker.Partition, time.Time) (int64, error) {
	return l.newer, nil
}

func TestAClusterHasGoneBackOnlyIfItHasNewerRecords(t *testing.T) {
	for name, c := range map[string]struct {
		newer           int64
		clustered, news bool
	}{
		"a deposed leader":       {newer: 4, clustered: true},
		"an unclean election":    {newer: 3, clustered: true, news: true},
		"an old copy of a store": {newer: 4, news: true},
	} {
		reader := localReader{Local{Engine: shortLog{newer: c.newer}, Clustered: c.clustered}}
		ready, err := reader.ready(t.Context(), []Want{{Position: Position{Next: 9, Epoch: "e"}}})
		if err != nil || (len(ready) > 0) != c.news {
			t.Errorf("%s: %v, %v", name, ready, err)
		}
	}
}
