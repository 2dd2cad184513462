package batch

import (
	"bytes"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Codec is a compression codec, numbered as in a batch's attributes.
type Codec uint8

// The codecs that Kafka defines.
const (
	None Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

// streamWriter is what gzip's and LZ4's writers have in common.
type streamWriter interface {
	io.WriteCloser
	Reset(io.Writer)
}

// Each codec's tables take hundreds of kilobytes, so they are made on first use
// and shared. The constructors fail only on an invalid option.
var (
	gzipWriters = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}
	lz4Writers  = sync.Pool{New: func() any {
		w := lz4.NewWriter(nil)
		_ = w.Apply(lz4.BlockSizeOption(lz4.Block64Kb))
		return w
	}}
	zstdEncoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<17))
		return e
	})
	zstdDecoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(0))
		return d
	})
)

func (c Codec) compress(data []byte) []byte {
	switch c {
	case Gzip:
		return compressStream(&gzipWriters, data)
	case Snappy:
		return snappy.Encode(nil, data)
	case LZ4:
		return compressStream(&lz4Writers, data)
	case Zstd:
		return zstdEncoder().EncodeAll(data, nil)
	default:
		return data
	}
}

// compressStream returns data itself if compression fails, and the caller
// then stores it as it is.
func compressStream(writers *sync.Pool, data []byte) []byte {
	w := writers.Get().(streamWriter)
	defer writers.Put(w)
	var out bytes.Buffer
	w.Reset(&out)
	if _, err := w.Write(data); err != nil || w.Close() != nil {
		return data
	}
	return out.Bytes()
}

func (c Codec) decompress(data []byte) ([]byte, error) {
	switch c {
	case None:
		return data, nil
	case Gzip:
		r, err := gzip.NewReader(bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
		return io.ReadAll(r)
	case Snappy:
		return xerial.Decode(data) // raw, or framed as Java does
	case LZ4:
		return io.ReadAll(lz4.NewReader(bytes.NewReader(data)))
	case Zstd:
		return zstdDecoder().DecodeAll(data, nil)
	default:
		return nil, fmt.Errorf("unknown codec %d", c)
	}
}
