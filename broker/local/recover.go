package local

import (
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/log"
	"github.com/eventweir/weir/log/journal"
)

// recover opens the last checkpoint and replays the journal after it. It ends
// with a new checkpoint: after kill -9 the journal's last entry may be only in
// the page cache, and no reader may see what a power cut could still take back.
// A crash at any point leaves the old checkpoint and journal as they were.
func (e *Engine) recover() error {
	began := time.Now()
	if err := e.claimDirectory(); err != nil {
		return err
	}
	saved, err := e.openCheckpoint()
	if err != nil {
		return err
	}
	e.load(saved)
	surplus, err := e.measureSurplus(saved)
	if err != nil {
		return err
	}
	// The journal is checked before the segments are cut back. If it is damaged,
	// what they hold beyond the checkpoint may be the last copy.
	if e.journal, err = journal.Open(e.journalOptions(), saved.Journal, plausible); err != nil {
		return err
	}
	if err := e.store.Recover(saved.logs()); err != nil {
		return err
	}
	entries := 0
	err = e.journal.Replay(saved.Journal, func(payload []byte) error {
		entries++
		return ops(payload).each(surplus.deducting(e.apply))
	})
	if err != nil {
		return err
	}
	e.logSurplus(surplus)
	e.checkpointer.generation = e.journal.End().Generation
	if entries > 0 {
		if err := e.save(e.snapshot(), false); err != nil {
			return err
		}
		e.opts.Logger.Info("recovered from an unclean stop", "journal_entries", entries, "took", time.Since(began).Round(time.Millisecond))
	}
	return e.abortInterrupted()
}

// load fills the catalog from a checkpoint. It touches no file.
func (e *Engine) load(saved *checkpointFile) {
	e.epoch, e.salt, e.tuning.journalFileBytes = saved.Epoch, saved.Salt, saved.JournalFileBytes
	e.store = log.NewStore(log.Options{
		FS: e.opts.FS, Dir: e.path(topicsName), MaxOpenFiles: e.tuning.maxOpenFiles, Logger: e.opts.Logger,
	})
	e.catalog.init()
	for _, t := range saved.Topics {
		e.putTopic(t.topic(), t.Logs)
	}
	for _, o := range saved.Offsets {
		e.setOffset(o.offset())
	}
	for _, s := range saved.State {
		e.setState(broker.State(s))
	}
	for _, t := range saved.Txns {
		e.putTxn(t)
	}
	for _, p := range saved.Producers {
		e.catalog.putProducer(p.storedProducer)
		e.catalog.enlist(p.Enlisted)
	}
	e.catalog.loadSequences(saved.Sequences)
}
