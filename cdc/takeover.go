package cdc

import (
	"context"
	"hash/crc32"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/cdc/internal/catalog"
)

// The engine fences commits, but not what a gateway does to Postgres. One that wakes
// from a pause could drop a slot that its successor has made. So a session that
// changes a slot or a publication is first marked, and then its gateway makes a
// fenced commit. Either that fails, or the mark was there before any successor,
// which ends all marked sessions before it sets anything up.
//
// Where there is one gateway, a session with the mark would be that of a copy of its
// data directory. Then nothing is marked, and the first to come keeps the slot.

// markOf is the same on every gateway of one store, for one source.
func (k *kind) markOf(name string) int32 {
	return int32(crc32.ChecksumIEEE([]byte(k.engine.Epoch()+"/"+name)) >> 1)
}

// mark lets the source's next owner end a session.
func (k *kind) mark(ctx context.Context, name string, session *pgconn.PgConn) error {
	if !k.shared {
		return nil
	}
	return catalog.MarkSession(ctx, session, k.markOf(name))
}

// fence returns nil if the sessions may act for a source.
func (k *kind) fence(ctx context.Context, name string, owner broker.Owner, l *ledger, sessions ...*pgconn.PgConn) error {
	if !k.shared {
		return nil
	}
	for _, session := range sessions {
		if err := k.mark(ctx, name, session); err != nil {
			return err
		}
	}
	return k.saveLedger(ctx, name, owner, l)
}

// evictFormerOwner takes a session that is fenced. It also frees the slot, which a
// gateway that is paused or cut off would keep until the server's wal_sender_timeout.
func (k *kind) evictFormerOwner(ctx context.Context, name string, conn *pgx.Conn) error {
	if !k.shared {
		return nil
	}
	return catalog.EndSessions(ctx, conn, k.markOf(name))
}
