package archive

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/disk"
)

// stage is the events of a file that has yet to close. The memo is a list of them.
type stage struct {
	// ID begins with that of the run that made it.
	ID     string    `json:"id"`
	Folder string    `json:"folder"`
	Opened time.Time `json:"opened"`
	Bytes  int64     `json:"bytes"`
	Events int64     `json:"events"`
}

// Each event in a stage follows its length and its CRC-32, four bytes each.
const frameBytes = 8

var errDamaged = errors.New("an event fails its checks")

func appendEvent(dst []byte, e *groups.Event) []byte {
	start := len(dst)
	dst = append(dst, make([]byte, frameBytes)...)
	for _, n := range [...]int64{int64(e.Partition), e.Offset, e.Time.UnixMilli(), e.Received.UnixMilli(), int64(len(e.Headers))} {
		dst = kbin.AppendVarlong(dst, n)
	}
	for _, text := range [...]string{e.Topic, e.ID, e.Type} {
		dst = kbin.AppendVarintString(dst, text)
	}
	dst = kbin.AppendVarintBytes(kbin.AppendVarintBytes(dst, e.Key), e.Value)
	for _, h := range e.Headers {
		dst = kbin.AppendVarintBytes(kbin.AppendVarintString(dst, h.Name), h.Value)
	}
	body := dst[start+frameBytes:]
	binary.BigEndian.PutUint32(dst[start:], uint32(len(body)))
	binary.BigEndian.PutUint32(dst[start+4:], crc32.ChecksumIEEE(body))
	return dst
}

// parseEvent fills e, which then points into body.
func parseEvent(body []byte, e *groups.Event) error {
	r := kbin.Reader{Src: body}
	e.Partition, e.Offset, e.Time, e.Received = int32(r.Varlong()), r.Varlong(), time.UnixMilli(r.Varlong()), time.UnixMilli(r.Varlong())
	headers := r.Varlong()
	e.Topic, e.ID, e.Type, e.Key, e.Value = r.VarintString(), r.VarintString(), r.VarintString(), r.VarintBytes(), r.VarintBytes()
	for e.Headers = e.Headers[:0]; headers > 0 && r.Ok(); headers-- {
		e.Headers = append(e.Headers, broker.Header{Name: r.VarintString(), Value: r.VarintBytes()})
	}
	if !r.Ok() || len(r.Src) > 0 {
		return errDamaged
	}
	return nil
}

// readStage calls use with each event in the first length bytes of a stage. It must keep none.
func readStage(ctx context.Context, f io.ReaderAt, path string, length int64, use func(*groups.Event) error) error {
	r := bufio.NewReaderSize(io.NewSectionReader(f, 0, length), 256<<10)
	var frame [frameBytes]byte
	var body []byte
	var e groups.Event
	for position := int64(0); position < length; position += frameBytes + int64(len(body)) {
		_, err := io.ReadFull(r, frame[:])
		if size := int64(binary.BigEndian.Uint32(frame[:])); err == nil && size > length-position {
			err = errDamaged
		} else if err == nil {
			body = slices.Grow(body[:0], int(size))[:size]
			_, err = io.ReadFull(r, body)
		}
		if err == nil && crc32.ChecksumIEEE(body) != binary.BigEndian.Uint32(frame[4:]) {
			err = errDamaged
		} else if err == nil {
			err = parseEvent(body, &e)
		}
		if err != nil {
			return &disk.DamageError{Path: path, Position: position, Err: fmt.Errorf("%w; %s", err, startOver)}
		}
		if err := errors.Join(use(&e), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}
