package pgoutput

import (
	"bufio"
	"context"
	"io"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/eventweir/weir/cdc/internal/catalog"
)

const (
	gatherPause = time.Millisecond
	// backlogBytes in the time of a pause are taken for a backlog.
	backlogBytes = 2 << 10
	gatherBytes  = 256 << 10
)

// gatherer lets a backlog collect in the socket between reads. Postgres sends
// each message by itself, and a reader that waits for each makes it pay for a
// wake-up every time. The price is up to gatherPause of delay after any burst of
// backlogBytes, backlog or not.
type gatherer struct {
	socket io.Reader
	since  time.Time
	bytes  int // read since then
}

// Connect opens a replication connection that suits Start.
func Connect(ctx context.Context, dsn string) (*pgconn.PgConn, error) {
	return catalog.ConnectReplicationWith(ctx, dsn, func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		return pgproto3.NewFrontend(bufio.NewReaderSize(&gatherer{socket: r}, gatherBytes), w)
	})
}

func (g *gatherer) Read(p []byte) (int, error) {
	// With more than half a buffer in one read, more is waiting already.
	if backlog := g.bytes >= backlogBytes; backlog || time.Since(g.since) > gatherPause {
		if backlog && g.bytes < gatherBytes/2 {
			time.Sleep(gatherPause)
		}
		g.since, g.bytes = time.Now(), 0
	}
	n, err := g.socket.Read(p)
	g.bytes += n
	return n, err
}
