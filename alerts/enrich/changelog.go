package enrich

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/eventweir/weir/alerts/enrich/internal/rowcache"
	"github.com/eventweir/weir/broker"
)

// The changelog is one compacted partition. A record's key is a table, the
// separator and a row's key; its value is the row, or a tombstone. A record with
// no row key empties the table: compaction keeps the last of those, which still
// follows every row that it removes.
const separator = "\x00"

func changelogOf(enricher string) string { return "__weir.enricher." + enricher }

func checkpointKey(enricher string) string { return "enricher/" + enricher + "/tables" }

// checkpoint describes the tables. It is stored in each commit that moves them.
type checkpoint struct {
	Input     broker.TopicID `json:"input"`
	Changelog broker.TopicID `json:"changelog"`
	// Next is the first input offset that the tables do not reflect.
	Next int64 `json:"next"`
	// WholeFrom is the least Next at which they lack no row.
	WholeFrom int64 `json:"whole_from"`
	// Records counts all that was ever appended to the changelog.
	Records int64                 `json:"records"`
	Tables  map[string]tableState `json:"tables"`
}

type tableState struct {
	Rows int64 `json:"rows"`
	// HasDeleted says that there is a row under deletedKey besides.
	HasDeleted bool `json:"has_deleted,omitempty"`
}

// mark says how much of a changelog a cache holds.
type mark struct {
	Epoch     string         `json:"epoch"`
	Changelog broker.TopicID `json:"changelog"`
	Next      int64          `json:"next"`
	Records   int64          `json:"records"`
}

func (m mark) encode() []byte {
	text, _ := json.Marshal(m) // it has nothing that can fail
	return text
}

// commit returns what stores an edit.
func (e *edit) commit(enricher string) broker.Commit {
	var c broker.Commit
	now := time.Now()
	record := func(key string, value []byte) {
		c.Appends = append(c.Appends, broker.Append{
			Partition: broker.Partition{Topic: e.Changelog}, Event: broker.Event{Time: now, Key: []byte(key), Value: value},
		})
	}
	for table, t := range e.changes.Tables {
		if t.Cleared {
			record(table+separator, []byte("truncate"))
		}
		for key, row := range t.Rows {
			record(table+separator+key, row)
		}
	}
	e.Records += int64(len(c.Appends))
	value, _ := json.Marshal(e.checkpoint) // it has nothing that can fail
	c.State = []broker.State{{Key: checkpointKey(enricher), Value: value}}
	return c
}

var errChangelogDiffers = errors.New("their changelog does not hold the rows that were written to it")

// restore brings the cache level with the checkpoint.
func (t *tables) restore(ctx context.Context) (err error) {
	if err := awaitChangelog(ctx, t.engine, t.Changelog); err != nil {
		return err
	}
	names := slices.Collect(maps.Keys(t.Tables))
	if t.cache, err = rowcache.Open(t.path, names); err != nil {
		return err
	}
	empty := mark{Epoch: t.engine.Epoch(), Changelog: t.Changelog}
	if json.Unmarshal(t.cache.Mark(), &t.held) == nil && t.held.Epoch == empty.Epoch && t.held.Changelog == empty.Changelog {
		// If compaction took any record of the tail, it may have been a tombstone.
		if err := t.replay(ctx); err != nil || t.held.Records == t.Records {
			return err
		}
	}

	// A row whose change a repair gave up would come back with an older value.
	if lost, err := t.engine.Lost(ctx, broker.Partition{Topic: t.Changelog}, broker.Range{To: math.MaxInt64}); err != nil {
		return err
	} else if len(lost) > 0 {
		return errChangelogDiffers
	}
	t.close()
	if t.cache, err = rowcache.Create(t.path, names); err != nil {
		return err
	}
	t.held = mark{} // which no later restore trusts
	if err := t.replay(ctx); err != nil {
		return err
	}
	for name, want := range t.Tables {
		rows, err := t.cache.Count(name)
		if err != nil {
			return err
		}
		if want.HasDeleted {
			rows--
		}
		if rows != want.Rows {
			return errChangelogDiffers
		}
	}
	empty.Next, empty.Records = t.held.Next, t.Records
	t.held = empty
	return t.cache.Apply(&rowcache.Changes{}, t.held.encode())
}

// awaitChangelog waits until all that is written to a changelog can be read, or
// is aborted. A commit's checkpoint may show a moment before its records do.
func awaitChangelog(ctx context.Context, engine broker.Engine, changelog broker.TopicID) error {
	for {
		bounds, err := engine.Bounds(ctx, changelog)
		if err != nil || bounds[0].Stable >= bounds[0].End {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func (t *tables) replay(ctx context.Context) error {
	for {
		fetched, err := fetch(ctx, t.engine, broker.Partition{Topic: t.Changelog}, t.held.Next)
		if err != nil || fetched.Next <= t.held.Next {
			return err
		}
		var changes rowcache.Changes
		for _, r := range fetched.Records {
			table, key, _ := strings.Cut(string(r.Key), separator)
			if _, joined := t.Tables[table]; joined && key == "" {
				changes.Clear(table)
			} else if joined {
				changes.Put(table, key, r.Value)
			}
		}
		t.held.Next, t.held.Records = fetched.Next, t.held.Records+int64(len(fetched.Records))
		if err := t.cache.Apply(&changes, t.held.encode()); err != nil {
			return err
		}
	}
}

func fetch(ctx context.Context, engine broker.Engine, p broker.Partition, offset int64) (broker.Fetched, error) {
	if err := ctx.Err(); err != nil {
		return broker.Fetched{}, err
	}
	return engine.Fetch(ctx, broker.Fetch{Partition: p, Offset: offset, MaxRecords: maxBatchEvents, MaxBytes: maxBatchBytes})
}

// dropTables removes all that the engine holds of an enricher's tables.
func dropTables(ctx context.Context, engine broker.Engine, enricher string) error {
	changelog, err := engine.Topic(ctx, changelogOf(enricher))
	if err == nil {
		_, err = engine.Commit(ctx, broker.Commit{State: []broker.State{{Key: checkpointKey(enricher)}}})
	}
	if err == nil {
		err = engine.DeleteTopic(ctx, changelog.ID)
	}
	return unless(broker.CodeTopicNotFound, err)
}
