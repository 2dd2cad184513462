// Package local is the broker.Engine that keeps everything on this machine's disk.
//
// One goroutine, the committer, makes every change. It takes all the commits
// that are queued, writes them to their segments and as one entry to the
// journal, syncs the journal once, and only then lets readers see them.
// Encoding happens before that, on the callers' goroutines.
//
// A second goroutine takes checkpoints, which let the journal be recycled, and
// applies retention; others compact topics and time transactions out. Recovery
// opens the last checkpoint and replays the journal through the same functions
// that apply a live entry.
package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/clock"
	"github.com/eventweir/weir/internal/disk"
	"github.com/eventweir/weir/internal/watch"
	"github.com/eventweir/weir/log"
	"github.com/eventweir/weir/log/journal"
)

// Options configures an Engine. Only Dir is required.
type Options struct {
	// Dir is the data directory. It is created if it is missing.
	Dir string
	// MinFreeBytes is the space kept for acknowledgements, settings and
	// deletes: with less free, commits that append get CodeDiskFull.
	MinFreeBytes int64
	// MaxTopics defaults to 10,000, and MaxPartitions, over all topics, to 20,000.
	MaxTopics     int
	MaxPartitions int
	// MaxTransactions, open at one time, defaults to 1,000.
	MaxTransactions int
	// MaxQueuedBytes of events may wait for the disk. It defaults to 128 MiB.
	MaxQueuedBytes int
	// MaxOpenFiles bounds the descriptors of segments and indexes. It defaults to
	// 512, and is never above 24,000.
	MaxOpenFiles int
	Logger       *slog.Logger
	// In tests, FS replaces the real disk, Clock the system's clock, and
	// JournalFileBytes the 16 MiB of a journal file.
	FS               disk.FS
	Clock            clock.Clock
	JournalFileBytes int64
}

// tuning holds the sizes and periods that only tests change.
type tuning struct {
	journalFileBytes int64
	// checkpointBytes of journal start a checkpoint. At maxBacklogBytes
	// publishers wait for it, which bounds the work of recovery.
	checkpointBytes, maxBacklogBytes int64
	checkpointEvery                  time.Duration
	maintainEvery                    time.Duration
	maxQueuedBytes, maxRoundBytes    int
	maxOpenFiles, syncWorkers        int
	maxCompactionKeys                int
	// eagerTargets is the most partitions for which a round writes every append
	// to its segment at once, where it is a second copy that repair can use.
	eagerTargets int
	// farBehindBytes from the end of a partition, a reader gives way to publishers.
	farBehindBytes int64
	// maxSequences bounds the pairs of a Kafka producer and a partition, and
	// maxProducers the transactional ids.
	maxSequences, maxProducers int
	// backupPatience is how long a backup may make no progress; 0 is for ever.
	backupPatience time.Duration
}

func defaultTuning() tuning {
	return tuning{
		journalFileBytes:  16 << 20,
		checkpointBytes:   64 << 20,
		maxBacklogBytes:   256 << 20,
		checkpointEvery:   30 * time.Second,
		maintainEvery:     time.Second,
		maxQueuedBytes:    128 << 20,
		maxRoundBytes:     8 << 20,
		maxOpenFiles:      24_000, // each may be mapped too
		syncWorkers:       4,
		maxCompactionKeys: 800_000, // about 30 MB
		eagerTargets:      16,
		farBehindBytes:    8 << 20,
		maxSequences:      200_000, // about 40 MB
		maxProducers:      10_000,
		backupPatience:    time.Minute,
	}
}

// Engine implements broker.Engine.
type Engine struct {
	opts   Options
	tuning tuning
	lock   io.Closer
	// epoch and salt are drawn when the directory is created, restored or repaired.
	epoch string
	salt  uint32

	store         *log.Store
	journal       *journal.Journal
	catalog       catalog
	watchers      watch.Set // by topic name
	stateWatchers watch.Set // by prefix

	requests     sync.Pool
	queue        queue
	committer    committer
	checkpointer checkpointer
	traffic      traffic
	failure      atomic.Pointer[error]
	observer     atomic.Pointer[broker.DiskObserver]
	backups      atomic.Int32 // under way

	kafka      kafkaProducers
	txnBegan   chan struct{}
	closing    context.Context
	beginClose context.CancelFunc
	background sync.WaitGroup
	close      func() error
}

var _ broker.Engine = (*Engine)(nil)

// Open locks a data directory and recovers it.
func Open(opts Options) (*Engine, error) { return open(opts, defaultTuning()) }

// newEngine returns an engine that has touched no file and runs no goroutine.
func newEngine(opts Options, tuning tuning) *Engine {
	opts.MaxTopics = cmp.Or(opts.MaxTopics, 10_000)
	opts.MaxPartitions = cmp.Or(opts.MaxPartitions, 20_000)
	opts.MaxTransactions = cmp.Or(opts.MaxTransactions, 1_000)
	tuning.maxQueuedBytes = cmp.Or(opts.MaxQueuedBytes, tuning.maxQueuedBytes)
	tuning.maxOpenFiles = min(cmp.Or(opts.MaxOpenFiles, 512), tuning.maxOpenFiles)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	if opts.FS == nil {
		opts.FS = disk.OS{}
	}
	tuning.journalFileBytes = cmp.Or(opts.JournalFileBytes, tuning.journalFileBytes)
	e := &Engine{opts: opts, tuning: tuning, txnBegan: make(chan struct{}, 1)}
	e.kafka.crowded = make(chan struct{}, 1)
	e.closing, e.beginClose = context.WithCancel(context.Background())
	e.queue.init()
	e.committer.init()
	e.checkpointer.init()
	e.close = sync.OnceValue(e.shutDown)
	return e
}

func open(opts Options, tuning tuning) (*Engine, error) {
	e := newEngine(opts, tuning)
	if err := e.recover(); err != nil {
		return nil, errors.Join(e.openError(err), e.release())
	}
	go e.runCommitter()
	e.background.Go(e.maintain)
	e.background.Go(func() { e.store.WriteBehind(e.closing) })
	e.background.Go(e.runCompactor)
	e.background.Go(e.expireTransactions)
	e.background.Go(e.expireProducers)
	return e, nil
}

// damageRemedy ends every error about damage.
const damageRemedy = "with Weir stopped, `weir verify` shows what is affected and `weir repair` keeps the rest; or `weir restore` a backup"

func (e *Engine) openError(err error) error {
	if _, damaged := errors.AsType[*disk.DamageError](err); damaged {
		err = fmt.Errorf("%w; %s", err, damageRemedy)
	}
	return fmt.Errorf("open data directory %s: %w", e.opts.Dir, err)
}

// Epoch implements broker.Engine.
func (e *Engine) Epoch() string { return e.epoch }

// Health implements broker.Engine.
func (e *Engine) Health() error {
	if cause := e.failure.Load(); cause != nil {
		return broker.Errorf(broker.CodeUnavailable, "writes are refused since the disk failed (%w); repair it and restart Weir", *cause)
	}
	return nil
}

// fail refuses all further writes. Reads go on.
func (e *Engine) fail(cause error) {
	if e.failure.CompareAndSwap(nil, &cause) {
		e.opts.Logger.Error("the disk failed; refusing writes until a restart", "error", cause)
	}
}

// Close implements broker.Engine. It ends with a checkpoint, which seals the
// journal: the next start has nothing to replay, and so nothing to guess about.
func (e *Engine) Close() error { return e.close() }

func (e *Engine) shutDown() error {
	e.beginClose()
	e.background.Wait()
	e.queue.close()
	<-e.committer.stopped
	e.checkpointer.mu.Lock() // a deletion's checkpoint may be under way, and must not land after this one
	defer e.checkpointer.mu.Unlock()
	return errors.Join(e.seal(), e.release())
}

func (e *Engine) seal() error {
	if err := e.Health(); err != nil {
		return err
	}
	if err := e.save(e.snapshot(), true); err != nil {
		return err
	}
	if err := journal.Seal(e.journalOptions()); !disk.IsFull(err) { // only damage would make it matter
		return err
	}
	return nil
}

func (e *Engine) release() (err error) {
	if e.store != nil {
		e.store.Close()
	}
	if e.journal != nil {
		err = e.journal.Close()
	}
	if e.lock != nil {
		err = errors.Join(err, e.lock.Close())
	}
	return err
}
