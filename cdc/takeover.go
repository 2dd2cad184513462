package cdc

import (
	"context"
	"hash/crc32"

	"github.com/jackc/pgx/v5"

	"github.com/eventweir/weir/cdc/internal/catalog"
)

// readerMark is the same on every gateway of one store, for one source.
func (k *kind) readerMark(name string) int32 {
	return int32(crc32.ChecksumIEEE([]byte(k.engine.Epoch()+"/"+name)) >> 1)
}

// evictFormerOwner frees the slot of a source that the caller owns. A gateway that
// is paused or cut off would keep it until the server's wal_sender_timeout.
//
// Where there is one gateway, another reader with the mark is a copy of its data
// directory, and the first to come keeps the slot.
func (k *kind) evictFormerOwner(ctx context.Context, conn *pgx.Conn, name, slot string) error {
	if !k.shared {
		return nil
	}
	return catalog.EvictReader(ctx, conn, slot, k.readerMark(name))
}
