package enrich

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/eventweir/weir/alerts/enrich/internal/rowcache"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

// tables holds the joined tables as of one offset of the input.
//
// The group says which events to enrich, and is its user's to move, filter or
// delete. The tables keep a position of their own and are aligned with each
// batch: forwards by reading the input, backwards by starting over.
type tables struct {
	checkpoint
	enricher string
	names    []string
	engine   broker.Engine
	groups   *groups.Coordinator
	defaults broker.TopicConfig
	path     string

	// cache is nil while there are no tables to go on from, and lacking says why.
	cache   *rowcache.Cache
	lacking string
	held    mark
	// rebuilding is told why the tables start over.
	rebuilding func(cause string)
}

// load takes up the stored tables, if they suit the joins.
func (t *tables) load(ctx context.Context) error {
	t.lacking = "they have not been built yet"
	stored, err := t.engine.State(ctx, checkpointKey(t.enricher))
	if err != nil || len(stored) == 0 {
		return err
	}
	if err := json.Unmarshal(stored[0].Value, &t.checkpoint); err != nil {
		return fmt.Errorf("read the checkpoint of the tables: %w", err)
	}
	for _, name := range t.names {
		if _, kept := t.Tables[name]; !kept {
			t.lacking = name + " is newly joined (undo that to go on as before)"
			return nil
		}
	}
	err = t.restore(ctx)
	if code := broker.CodeOf(err); code == broker.CodeTopicNotFound || code == broker.CodeDataDamaged || errors.Is(err, errChangelogDiffers) {
		t.close()
		t.lacking = err.Error()
		return nil
	}
	if err != nil || len(t.Tables) == len(t.names) {
		return err
	}
	e := t.edit()
	for name := range t.Tables {
		if !slices.Contains(t.names, name) {
			e.clear(name)
			delete(e.Tables, name)
		}
	}
	return t.store(ctx, e)
}

func (t *tables) close() {
	if t.cache != nil {
		t.cache.Close()
		t.cache = nil
	}
}

func (t *tables) edit() *edit { return newEdit(t.checkpoint, t.cache) }

// store commits an edit by itself.
func (t *tables) store(ctx context.Context, e *edit) error {
	placements, err := t.engine.Commit(ctx, e.commit(t.enricher))
	if err != nil {
		return err
	}
	return t.accept(e, placements)
}

// accept takes in an edit that is committed, with its records' placements.
func (t *tables) accept(e *edit, placements []broker.Placement) error {
	t.checkpoint = e.checkpoint
	if len(placements) > 0 {
		t.held.Next, t.held.Records = placements[len(placements)-1].Offset+1, t.Records
	}
	return t.cache.Apply(&e.changes, t.held.encode())
}

// keepUp aligns the tables with the group's offset, unless they are ahead of it.
// Only a delivered event proves that the group went back.
func (t *tables) keepUp(ctx context.Context, input broker.Topic, committed int64) error {
	if t.cache != nil && t.Input == input.ID {
		committed = max(committed, t.Next)
	}
	return t.align(ctx, input, committed)
}

// align makes the tables reflect exactly the input before an offset.
func (t *tables) align(ctx context.Context, input broker.Topic, offset int64) error {
	for {
		var cause string
		switch {
		case t.cache == nil:
			cause = t.lacking
		case t.Input != input.ID:
			cause = "the input is another topic now"
		case offset < max(t.Next, t.WholeFrom):
			cause = fmt.Sprintf("the group was moved back (seek it to offset %d to go on as before)", max(t.Next, t.WholeFrom))
		case offset == t.Next:
			return nil
		default:
			var err error
			if cause, err = t.advance(ctx, offset); err != nil {
				return err
			}
		}
		if cause != "" {
			if err := t.startOver(ctx, input, offset, cause); err != nil {
				return err
			}
		}
	}
}

// advance takes one step towards an offset, or describes the gap in the way.
func (t *tables) advance(ctx context.Context, offset int64) (gap string, err error) {
	records, next, start, err := t.read(ctx, t.Input, t.Next, offset)
	if err != nil {
		return "", err
	}
	if start > t.Next {
		return fmt.Sprintf("retention removed offsets %d to %d before they were read", t.Next, start-1), nil
	}
	e := t.edit()
	for i := range records {
		// Only the group dead-letters. A bad change still leaves its row doubtful.
		if err := e.apply(&records[i], e.parser.Object(records[i].Value)); err != nil && !isBadEvent(err) {
			return "", err
		}
	}
	e.Next = next
	return "", t.store(ctx, e)
}

// read returns the first of the input's records in [from, to), where to read on,
// and where the input starts.
func (t *tables) read(ctx context.Context, input broker.TopicID, from, to int64) (records []broker.Record, next, start int64, err error) {
	fetched, err := fetchDecoded(ctx, t.engine, t.groups, broker.Partition{Topic: input}, from)
	if err == nil && fetched.Next <= from && fetched.Bounds.Start <= from {
		err = fmt.Errorf("the group is at offset %d, and the input is readable only up to %d; a transaction may be open", to, from)
	}
	records = slices.DeleteFunc(fetched.Records, func(r broker.Record) bool { return r.Offset >= to })
	return records, min(fetched.Next, to), fetched.Bounds.Start, err
}

// adjoins reports whether an event is the next for an edit, with at most
// transaction markers and aborted records in between.
func (t *tables) adjoins(ctx context.Context, e *edit, offset int64) (bool, error) {
	if offset <= e.Next {
		return offset == e.Next, nil
	}
	fetched, err := t.engine.Fetch(ctx, broker.Fetch{Partition: broker.Partition{Topic: e.Input}, Offset: e.Next, MaxRecords: 1, MaxBytes: 1})
	return fetched.Bounds.Start <= e.Next && len(fetched.Records) == 1 && fetched.Records[0].Offset == offset, err
}

func (t *tables) rows() map[string]int64 {
	rows := make(map[string]int64, len(t.Tables))
	for name, table := range t.Tables {
		rows[name] = table.Rows
	}
	return rows
}

func isBadEvent(err error) bool {
	_, is := errors.AsType[badEvent](err)
	return is
}
