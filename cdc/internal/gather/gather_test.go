package gather

import (
	"bytes"
	"io"
	"net"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/eventweir/weir/internal/expect"
)

// sender gives a piece of its bytes to each read, after a gap.
type sender struct {
	net.Conn
	rest       []byte
	pieceBytes int
	gap        time.Duration
}

func (s *sender) Read(p []byte) (int, error) {
	time.Sleep(s.gap)
	n := copy(p, s.rest[:s.pieceBytes])
	s.rest = s.rest[n:]
	return n, nil
}

func TestOnlyABacklogThatArrivesInSmallPiecesCausesAPause(t *testing.T) {
	const pieces, messageBytes = 9, 256
	for name, c := range map[string]struct {
		pieceBytes  int
		gap, paused time.Duration
	}{
		"a trickle":                    {backlogBytes / 2, 2 * pause, 0},
		"a backlog in small pieces":    {backlogBytes / 2, 0, 4 * pause},
		"a backlog that has collected": {bufferBytes, 0, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			sent := bytes.Repeat([]byte("wal"), pieces*c.pieceBytes/3)
			socket, received := Conn(&sender{rest: sent, pieceBytes: c.pieceBytes, gap: c.gap}), make([]byte, len(sent))
			began := time.Now()
			for at := 0; at < len(sent); at += messageBytes {
				_, err := io.ReadFull(socket, received[at:at+messageBytes])
				expect.NoError(t, err)
			}
			if paused := time.Since(began) - pieces*c.gap; paused != c.paused || !bytes.Equal(received, sent) {
				t.Errorf("%s: paused for %s, want %s; passed on the same bytes: %t", name, paused, c.paused, bytes.Equal(received, sent))
			}
		})
	}
}

func TestAPauseLeavesTheSocketReadableAtOneByte(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	expect.NoError(t, err)
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	expect.NoError(t, err)
	defer client.Close()
	server, err := listener.Accept()
	expect.NoError(t, err)
	defer server.Close()

	// The byte is to find the reader waiting. If it comes sooner, the test only proves less.
	defer time.AfterFunc(20*pause, func() { _, _ = server.Write([]byte{1}) }).Stop()
	expect.NoError(t, client.SetReadDeadline(time.Now().Add(time.Minute)))
	if n, err := (&gatherer{socket: client, bytes: backlogBytes}).Read(make([]byte, bufferBytes)); n != 1 {
		t.Fatalf("read %d bytes, %v", n, err)
	}
}

func TestTwoReadersGetEachByteOnce(t *testing.T) {
	const sentBytes = 4 * backlogBytes
	client, server := net.Pipe()
	socket, counts := Conn(client), make(chan int64)
	for range 2 {
		go func() {
			n, _ := io.Copy(io.Discard, iotest.OneByteReader(socket))
			counts <- n
		}()
	}
	for range sentBytes / 64 {
		_, err := server.Write(make([]byte, 64))
		expect.NoError(t, err)
	}
	expect.NoError(t, server.Close())
	if got := <-counts + <-counts; got != sentBytes {
		t.Errorf("read %d bytes of %d", got, sentBytes)
	}
}
