package enrich

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/eventweir/weir/alerts/enrich/internal/rowcache"
	"github.com/eventweir/weir/alerts/internal/rawjson"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/supervise"
)

// checkOrdered refuses an input from which tables cannot be known exactly.
func checkOrdered(input broker.Topic) error {
	if input.Config.Partitions == 1 && !input.Config.Compact {
		return nil
	}
	return broker.Errorf(supervise.CodeUnusable,
		"a table join needs every change in commit order, so topic %q must have one partition and no compaction; "+
			"give the source a shared topic and use that as the input", input.Name)
}

// startOver empties the tables and puts them at the input's start. If the input
// can no longer make them whole by the offset, it fails and destroys nothing.
func (t *tables) startOver(ctx context.Context, input broker.Topic, offset int64, cause string) error {
	bounds, err := t.engine.Bounds(ctx, input.ID)
	if err != nil {
		return err
	}
	fresh := checkpoint{Input: input.ID, Next: bounds[0].Start, Tables: map[string]tableState{}}
	for _, name := range t.names {
		fresh.Tables[name] = tableState{}
	}
	if fresh.Next > 0 {
		var gone []string
		if fresh.WholeFrom, gone, err = t.findSnapshots(ctx, input.ID, fresh.Next, offset); err != nil {
			return err
		}
		if len(gone) > 0 {
			return supervise.Permanent(fmt.Errorf(
				"the joined tables must be rebuilt because %s, but topic %q holds no snapshot of %s before offset %d; "+
					"snapshot the joined tables again (POST /v1/sources/NAME/snapshot), seek group %q past the snapshot, and retry the enricher",
				cause, input.Name, strings.Join(gone, ", "), offset, groupOf(t.enricher)))
		}
	}

	t.rebuilding(cause)
	t.close()
	if err := dropTables(ctx, t.engine, t.enricher); err != nil {
		return err
	}
	changelog, err := t.engine.CreateTopic(ctx, changelogOf(t.enricher), changelogConfig(t.defaults))
	if err != nil {
		return err
	}
	fresh.Changelog = changelog.ID
	if t.cache, err = rowcache.Create(t.path, t.names); err != nil {
		return err
	}
	t.held = mark{Epoch: t.engine.Epoch(), Changelog: changelog.ID}
	return t.store(ctx, newEdit(fresh, t.cache))
}

// findSnapshots looks in [from, to) for a truncate of each table, with which a
// repeated snapshot begins and after which the table is known. It returns the
// offset that follows those, and the tables that have none.
func (t *tables) findSnapshots(ctx context.Context, input broker.TopicID, from, to int64) (wholeFrom int64, gone []string, err error) {
	var p rawjson.Parser
	for gone = slices.Clone(t.names); from < to && len(gone) > 0; {
		var records []broker.Record
		if records, from, _, err = t.read(ctx, input, from, to); err != nil {
			return 0, nil, err
		}
		for i, r := range records {
			c := changeOf(&p, &records[i], p.Object(r.Value))
			if at := slices.Index(gone, c.table); at >= 0 && c.op == "t" {
				wholeFrom, gone = r.Offset+1, slices.Delete(gone, at, at+1)
			}
		}
	}
	return wholeFrom, gone, nil
}

func changelogConfig(defaults broker.TopicConfig) broker.TopicConfig {
	config := defaults
	config.Partitions, config.Compact, config.DedupWindow = 1, true, 0
	config.Retention, config.RetentionBytes = broker.Forever, 0
	// Kafka holds every writer to this limit, and no user can raise an internal topic's.
	config.MaxEventBytes = max(config.MaxEventBytes, 32<<20)
	return config
}
