package batch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// MaxExpandedBytes bounds the records of a client's compressed batch, which a
// reader must decompress whole to return any of them.
const MaxExpandedBytes = 32 << 20

var errExpansion = fmt.Errorf("%w: a compressed batch may expand to %d bytes; lower the producer's batch size", ErrTooLarge, MaxExpandedBytes)

var (
	// expanding bounds the memory of all expanders together.
	expanding = make(chan struct{}, runtime.GOMAXPROCS(0))
	expanders = sync.Pool{New: func() any { return &expander{lz4: lz4.NewReader(nil)} }}

	boundedZstd = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(MaxExpandedBytes))
		return d
	})
)

// expander decompresses what a client sent. Unlike Codec.decompress it is
// bounded, and refuses the dialects that some Kafka clients could not read back.
type expander struct {
	in   bytes.Reader
	out  []byte
	gzip gzip.Reader
	lz4  *lz4.Reader
}

func takeExpander() *expander {
	expanding <- struct{}{}
	return expanders.Get().(*expander)
}

func (x *expander) release() {
	const maxKeptBytes = 4 << 20
	if x.in.Reset(nil); cap(x.out) > maxKeptBytes {
		x.out = nil
	}
	expanders.Put(x)
	<-expanding
}

// expand returns bytes that are valid until release.
func (x *expander) expand(codec Codec, data []byte) ([]byte, error) {
	var err error
	x.out = x.out[:0]
	x.in.Reset(data)
	switch codec {
	case Gzip:
		if err = x.gzip.Reset(&x.in); err == nil {
			x.gzip.Multistream(false)
			err = x.drain(&x.gzip)
		}
	case Snappy:
		err = x.expandSnappy(data)
	case LZ4:
		err = x.expandLZ4(data)
	default:
		x.out, err = boundedZstd().DecodeAll(data, x.out)
	}
	switch {
	case errors.Is(err, errExpansion), errors.Is(err, zstd.ErrDecoderSizeExceeded), errors.Is(err, zstd.ErrWindowSizeExceeded):
		return nil, errExpansion
	case err != nil:
		return nil, fmt.Errorf("the records cannot be decompressed: %w", err)
	}
	return x.out, nil
}

func (x *expander) drain(r io.Reader) error {
	out := bytes.NewBuffer(x.out)
	_, err := out.ReadFrom(io.LimitReader(r, MaxExpandedBytes+1))
	switch x.out = out.Bytes(); {
	case len(x.out) > MaxExpandedBytes:
		return errExpansion
	case err == nil && x.in.Len() > 0:
		return errors.New("more follows the end of the stream")
	}
	return err
}

func (x *expander) expandLZ4(data []byte) error {
	const frameMagic, independentBlocks = "\x04\x22\x4d\x18", 1 << 5
	if flags, ok := bytes.CutPrefix(data, []byte(frameMagic)); !ok || len(flags) == 0 || flags[0]&independentBlocks == 0 {
		return errors.New("they are not an LZ4 frame of independent blocks")
	}
	x.lz4.Reset(&x.in)
	return x.drain(x.lz4)
}

// expandSnappy takes one raw block, as librdkafka sends, or Java's framing: a
// header, and then blocks behind their lengths.
func (x *expander) expandSnappy(data []byte) error {
	const framedMagic, framedHeaderBytes = "\x82SNAPPY\x00", 16
	if !bytes.HasPrefix(data, []byte(framedMagic)) {
		return x.appendSnappy(data)
	}
	in := fields{data: data}
	for in.take(framedHeaderBytes); len(in.data) >= 4; {
		if err := x.appendSnappy(in.take(int64(be.Uint32(in.take(4))))); err != nil {
			return err
		}
	}
	if in.short || len(in.data) > 0 {
		return io.ErrUnexpectedEOF
	}
	return nil
}

func (x *expander) appendSnappy(block []byte) error {
	size, err := snappy.DecodedLen(block)
	if err != nil {
		return err
	}
	done := len(x.out)
	if size > MaxExpandedBytes-done {
		return errExpansion
	}
	x.out = append(x.out, make([]byte, size)...)
	_, err = snappy.DecodeStrict(x.out[done:], block)
	return err
}
