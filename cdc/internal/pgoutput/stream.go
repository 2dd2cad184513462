package pgoutput

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/eventweir/weir/internal/pgclient"
)

const writeTimeout = 30 * time.Second

// ErrNoPublication means that the publication did not exist when the next change
// was made. It is told by the server's routine, since its words are translated.
var ErrNoPublication = errors.New("the publication did not exist when a change was made")

// Stream is a connection in streaming mode. One goroutine may Receive while
// others Confirm and Close, so a reader that is held up never delays a status.
type Stream struct {
	socket   net.Conn
	frontend *pgproto3.Frontend
	message  Message
}

// Start streams a publication's transactions that commit at or after from. If
// it succeeds, the Stream has taken conn over.
func Start(ctx context.Context, conn *pgconn.PgConn, slot, publication string, from pglogrepl.LSN) (*Stream, error) {
	err := pglogrepl.StartReplication(ctx, conn, pgclient.QuoteIdentifier(slot), from, pglogrepl.StartReplicationOptions{
		Mode:       pglogrepl.LogicalReplication,
		PluginArgs: []string{"proto_version '1'", "publication_names " + pgclient.QuoteLiteral(pgclient.QuoteIdentifier(publication))},
	})
	if err != nil {
		return nil, err
	}
	raw, err := conn.Hijack()
	if err != nil {
		return nil, err
	}
	return &Stream{socket: raw.Conn, frontend: raw.Frontend}, nil
}

// Receive waits for the next message. Only Close interrupts it.
func (s *Stream) Receive() (*Message, error) {
	for {
		received, err := s.frontend.Receive()
		if err != nil {
			return nil, fmt.Errorf("read the replication stream: %w", err)
		}
		switch received := received.(type) {
		case *pgproto3.CopyData:
			return &s.message, s.message.decode(received.Data)
		case *pgproto3.ErrorResponse:
			if received.Routine == "get_publication_oid" {
				return nil, ErrNoPublication
			}
			return nil, pgconn.ErrorResponseToPgError(received)
		case *pgproto3.NoticeResponse:
			// From version 18 on, the server only warns, and leaves the changes out.
			if received.Routine == "LoadPublications" {
				return nil, ErrNoPublication
			}
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			return nil, errors.New("the server ended the replication stream, as it does when it shuts down")
		}
	}
}

// Confirm lets the server forget everything before lsn.
func (s *Stream) Confirm(lsn pglogrepl.LSN, wantReply bool) error {
	status := []byte{pglogrepl.StandbyStatusUpdateByteID}
	for range 3 { // written, flushed, applied
		status = binary.BigEndian.AppendUint64(status, uint64(lsn))
	}
	status = binary.BigEndian.AppendUint64(status, uint64(time.Now().UnixMicro()-epochMicros))
	if status = append(status, 0); wantReply {
		status[len(status)-1] = 1
	}
	if err := s.send(&pgproto3.CopyData{Data: status}, writeTimeout); err != nil {
		return fmt.Errorf("confirm position %s: %w", lsn, err)
	}
	return nil
}

// Close ends the connection.
func (s *Stream) Close() {
	_ = s.send(&pgproto3.Terminate{}, time.Second) // a courtesy, which keeps an error out of the server's log
	_ = s.socket.Close()
}

func (s *Stream) send(message pgproto3.FrontendMessage, timeout time.Duration) error {
	encoded, err := message.Encode(nil)
	if err != nil {
		return err
	}
	if err := s.socket.SetWriteDeadline(time.Now().Add(timeout)); err != nil {
		return err
	}
	_, err = s.socket.Write(encoded)
	return err
}
