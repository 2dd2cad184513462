// Package enginetest is the conformance suite that every broker.Engine passes.
// It assumes no more than the interface promises: not gapless offsets, nor that
// a commit shows on all its partitions at once.
package enginetest

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/expect"
)

// Backend makes a fresh, empty store and returns a function that opens an engine
// on it. The suite closes each engine before it opens the next.
type Backend func(t *testing.T) (open func() broker.Engine)

// Run runs the suite.
func Run(t *testing.T, backend Backend) {
	for name, test := range map[string]func(*fixture){
		"TopicsAreCreatedChangedAndDeleted":       topicsAreCreatedChangedAndDeleted,
		"BadTopicSettingsAreRefused":              badTopicSettingsAreRefused,
		"RecreatedTopicStartsClean":               recreatedTopicStartsClean,
		"TruncateMovesTheStart":                   truncateMovesTheStart,
		"EventsComeBackAsWritten":                 eventsComeBackAsWritten,
		"PlacementsDescribeTheirAppends":          placementsDescribeTheirAppends,
		"RefusedCommitStoresNothing":              refusedCommitStoresNothing,
		"ConcurrentCommitsKeepTheirOrder":         concurrentCommitsKeepTheirOrder,
		"EveryAcksLevelStores":                    everyAcksLevelStores,
		"OffsetsAndStateOutliveTheEngine":         offsetsAndStateOutliveTheEngine,
		"NewOwnerFencesTheOld":                    newOwnerFencesTheOld,
		"FetchIsBoundedButNeverEmpty":             fetchIsBoundedButNeverEmpty,
		"FetchCanSkipEventsWithoutIndexedIDs":     fetchCanSkipEventsWithoutIndexedIDs,
		"OffsetAtGoesByArrival":                   offsetAtGoesByArrival,
		"WatchersHearOfTheirTopicAndOfNoOtherOne": watchersHearOfTheirTopic,
		"AnyHeaderAndTimeSurvive":                 anyHeaderAndTimeSurvive,
		"LargeCommitsAreStoredWhole":              largeCommitsAreStoredWhole,
		"SmallPagesMissNothing":                   smallPagesMissNothing,
		"StateWatchersHearOfTheirKeys":            stateWatchersHearOfTheirKeys,
		"InternalTopicsAreTopics":                 internalTopicsAreTopics,
		"LoneGatewayOwnsEverything":               loneGatewayOwnsEverything,

		"OpenTransactionHoldsCommittedReadersBack": openTransactionHoldsCommittedReadersBack,
		"AbortedRecordsAreSkipped":                 abortedRecordsAreSkipped,
		"NewTransactionFencesTheZombie":            newTransactionFencesTheZombie,
		"ForgottenTransactionsAreAborted":          forgottenTransactionsAreAborted,
		"RacingEndsAgreeOnOneOutcome":              racingEndsAgreeOnOneOutcome,
		"LostOwnerCannotEndATransaction":           lostOwnerCannotEndATransaction,
		"UndecidedRecordsNameTheirTransaction":     undecidedRecordsNameTheirTransaction,
		"EndOfATransactionWakesWatchers":           endOfATransactionWakesWatchers,
	} {
		t.Run(name, func(t *testing.T) {
			f := &fixture{T: t, open: backend(t)}
			f.engine = f.open()
			t.Cleanup(func() { f.must(f.engine.Close()) })
			test(f)
		})
	}
}

type fixture struct {
	*testing.T
	open   func() broker.Engine
	engine broker.Engine
}

func (f *fixture) must(err error) { f.Helper(); expect.NoError(f.T, err) }

func (f *fixture) wantCode(err error, code broker.Code) { f.Helper(); expect.Code(f.T, err, code) }

func (f *fixture) reopen() {
	f.Helper()
	f.must(f.engine.Close())
	f.engine = f.open()
}

// topic creates a topic and returns its partitions.
func (f *fixture) topic(name string, partitions int32, changes ...func(*broker.TopicConfig)) []broker.Partition {
	f.Helper()
	config := f.engine.TopicDefaults()
	config.Partitions = partitions
	for _, change := range changes {
		change(&config)
	}
	topic, err := f.engine.CreateTopic(f.Context(), name, config)
	f.must(err)
	ids := make([]broker.Partition, partitions)
	for i := range ids {
		ids[i] = broker.Partition{Topic: topic.ID, Index: int32(i)}
	}
	return ids
}

func appends(p broker.Partition, values ...string) []broker.Append {
	var all []broker.Append
	for _, v := range values {
		all = append(all, broker.Append{Partition: p, Event: broker.Event{ID: v, Time: time.UnixMilli(1), Value: []byte(v)}})
	}
	return all
}

func (f *fixture) commit(c broker.Commit) []broker.Placement {
	f.Helper()
	placements, err := f.engine.Commit(f.Context(), c)
	f.must(err)
	return placements
}

func (f *fixture) publish(p broker.Partition, values ...string) []broker.Placement {
	f.Helper()
	return f.commit(broker.Commit{Appends: appends(p, values...)})
}

// read returns what a query selects, up to the partition's limit.
func (f *fixture) read(query broker.Fetch) []broker.Record {
	f.Helper()
	query.MaxRecords, query.MaxBytes = 7, 1<<20
	var records []broker.Record
	for {
		fetched, err := f.engine.Fetch(f.Context(), query)
		f.must(err)
		records = append(records, fetched.Records...)
		if query.Offset = fetched.Next; query.Offset >= fetched.Bounds.Limit(query.Isolation) {
			return records
		}
	}
}

// wantValues waits for a query to return exactly the given values.
func (f *fixture) wantValues(query broker.Fetch, want ...string) {
	f.Helper()
	var got []string
	expect.Eventually(f.T, fmt.Sprintf("partition %d holds %q", query.Partition.Index, want), func() bool {
		got = nil
		for _, r := range f.read(query) {
			got = append(got, string(r.Value))
		}
		return len(got) >= len(want)
	})
	if !slices.Equal(got, want) {
		f.Fatalf("partition %d holds %q, want %q", query.Partition.Index, got, want)
	}
}

// instant returns a time later than every arrival so far and earlier than any to come.
func instant() time.Time {
	time.Sleep(3 * time.Millisecond)
	defer time.Sleep(3 * time.Millisecond)
	return time.Now()
}
