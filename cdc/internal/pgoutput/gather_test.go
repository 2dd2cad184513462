package pgoutput

import (
	"bytes"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyABacklogThatIsReadInSmallPiecesCausesAPause(t *testing.T) {
	const reads = 9
	for name, c := range map[string]struct {
		readBytes int
		gap       time.Duration
		paused    time.Duration
	}{
		"a trickle":                    {backlogBytes / 2, 2 * gatherPause, 0},
		"a backlog in small pieces":    {backlogBytes / 2, 0, 4 * gatherPause},
		"a backlog that has collected": {gatherBytes, 0, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			sent := bytes.Repeat([]byte("wal"), reads*c.readBytes/3)
			g, piece := &gatherer{socket: bytes.NewReader(sent)}, make([]byte, c.readBytes)
			var received []byte
			var paused time.Duration
			for range reads {
				time.Sleep(c.gap)
				began := time.Now()
				n, err := g.Read(piece)
				if err != nil {
					t.Fatal(err)
				}
				paused, received = paused+time.Since(began), append(received, piece[:n]...)
			}
			if paused != c.paused || !bytes.Equal(received, sent) {
				t.Errorf("%s: paused for %s, and passed on %d bytes of %d", name, paused, len(received), len(sent))
			}
		})
	}
}
