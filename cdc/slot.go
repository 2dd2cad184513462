package cdc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/eventweir/weir/cdc/internal/catalog"
	"github.com/eventweir/weir/cdc/internal/pgoutput"
	"github.com/eventweir/weir/internal/pgclient"
	"github.com/eventweir/weir/internal/supervise"
)

// sighting is a server, and what it has under a slot's name.
type sighting struct {
	system catalog.System
	slot   catalog.Slot
	exists bool
}

func lookAtSlot(ctx context.Context, conn *pgx.Conn, dsn, name string) (found sighting, err error) {
	replication, err := catalog.ConnectReplication(ctx, dsn)
	if err != nil {
		return found, err
	}
	defer hangUp(replication)
	if found.system, err = catalog.Identify(ctx, replication); err != nil {
		return found, err
	}
	found.slot, found.exists, err = catalog.InspectSlot(ctx, conn, name)
	return found, err
}

// isReadable reports whether the slot is of the kind that a source reads.
func (f sighting) isReadable() bool {
	return f.exists && f.slot.Plugin == catalog.Plugin && f.slot.Database == f.system.Database
}

func (l *ledger) describes(system catalog.System) bool {
	return l.System == system.ID && l.Database == system.Database
}

// flawOf says why reading on from stored would miss changes, or is empty.
func (l *ledger) flawOf(found sighting, stored pglogrepl.LSN) string {
	switch {
	case !l.Streaming && l.describes(found.system):
		return ""
	case !l.describes(found.system):
		return fmt.Sprintf("belongs to database %q of system %s, but this is database %q of system %s",
			l.Database, l.System, found.system.Database, found.system.ID)
	case !found.exists:
		return "has been dropped, or was lost in a failover"
	case !found.isReadable():
		return "has been replaced by one for another database or plugin"
	case found.slot.Lost:
		return "has been invalidated, as happens when it falls more than max_slot_wal_keep_size behind"
	case found.slot.Confirmed > stored:
		return flawAhead(found.slot)
	case stored > found.system.WALEnd:
		return fmt.Sprintf("is on a server whose WAL ends at %s, before what is stored: the database has been restored", found.system.WALEnd)
	}
	return l.Damage
}

func (k *kind) slotIsUseless(ctx context.Context, name string, l *ledger, dsn string) (bool, error) {
	at, err := loadPosition(ctx, k.engine, name)
	if err != nil {
		return false, err
	}
	conn, err := catalog.Connect(ctx, dsn)
	if err != nil {
		return false, err
	}
	defer hangUp(conn)
	found, err := lookAtSlot(ctx, conn, dsn, l.Slot)
	return err == nil && l.flawOf(found, at.LSN) != "", err
}

// checkSlotHasNotMoved is for a slot that this source has just taken hold of. It
// may have been idle since set-up, and the server starts no earlier than the slot
// stands, whatever it is asked.
func (s *source) checkSlotHasNotMoved(ctx context.Context) error {
	conn, err := catalog.Connect(ctx, s.job.Definition.Postgres)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	slot, _, err := catalog.InspectSlot(ctx, conn, s.ledger.Slot)
	if err == nil && slot.Confirmed > s.position().LSN {
		err = s.errSlotIsUseless(flawAhead(slot))
	}
	return err
}

func flawAhead(slot catalog.Slot) string {
	return fmt.Sprintf("is at %s, ahead of what is stored: something else has read or recreated it, or Weir's data is from a backup", slot.Confirmed)
}

func (s *source) errSlotIsUseless(flaw string) error {
	return supervise.Permanent(fmt.Errorf("slot %q %s, so the changes after %s cannot be read; "+
		"POST /v1/sources/%s/snapshot makes a new slot and reads the tables again", s.ledger.Slot, flaw, s.position().LSN, s.job.Name))
}

// explain recognises the failure that no look at the slot shows. The server reads
// the catalog as of each change, so making the publication again does not help.
func (s *source) explain(ctx context.Context, err error) error {
	if !errors.Is(err, pgoutput.ErrNoPublication) {
		return err
	}
	s.ledger.Damage = fmt.Sprintf("holds changes from a time when publication %q did not exist", s.ledger.Publication)
	if err := s.save(ctx, s.position()); err != nil {
		return err
	}
	return s.errSlotIsUseless(s.ledger.Damage)
}

// claimSlot returns the ledger and position of a source that has none. It takes
// over a slot that exists only if the definition names it.
func (k *kind) claimSlot(ctx context.Context, conn *pgx.Conn, dsn string, s *spec) (l ledger, at position, err error) {
	found, err := lookAtSlot(ctx, conn, dsn, s.slot)
	if err != nil {
		return l, at, err
	}
	if err := k.checkSlotIsFree(ctx, s, found.system); err != nil {
		return l, at, err
	}
	switch {
	case !found.exists:
	case !s.slotIsNamed || !found.isReadable() || found.slot.Active || found.slot.Lost:
		return l, at, unusable("slot %q exists, and is not this source's; set slot to another name or, if nothing needs it, run: SELECT pg_drop_replication_slot(%s)",
			s.slot, pgclient.QuoteLiteral(s.slot))
	case s.ownsPublication():
		return l, at, unusable("slot %q exists, and cannot be read through a publication that is younger; name an existing publication, or set slot to another name", s.slot)
	}
	return ledger{
		System: found.system.ID, Database: found.system.Database, Slot: s.slot, Publication: s.publication,
		OwnsSlot: !found.exists, OwnsPublication: s.ownsPublication(), Streaming: found.exists,
	}, position{LSN: found.slot.Confirmed}, nil
}

func (k *kind) checkSlotIsFree(ctx context.Context, s *spec, system catalog.System) error {
	states, err := k.engine.State(ctx, ledgerPrefix)
	for _, state := range states {
		var other ledger
		name := strings.TrimPrefix(state.Key, ledgerPrefix)
		if json.Unmarshal(state.Value, &other) == nil && name != s.name && other.System == system.ID && other.Slot == s.slot {
			return unusable("slot %q belongs to source %q; set slot to another name", s.slot, name)
		}
	}
	return err
}

// dropSlot drops the source's slot, unless what has its name is plainly another's.
func dropSlot(ctx context.Context, conn *pgx.Conn, l *ledger) error {
	slot, exists, err := catalog.InspectSlot(ctx, conn, l.Slot)
	if err != nil || !exists || slot.Plugin != catalog.Plugin || slot.Database != l.Database {
		return err
	}
	return catalog.DropSlot(ctx, conn, l.Slot)
}
