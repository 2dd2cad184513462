package api

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/eventweir/weir/broker"
)

const (
	// maxZstdWindowBytes is the most that RFC 9659 lets a sender ask for.
	maxZstdWindowBytes = 8 << 20
	// maxDecompressWait is how long a body waits for its turn to be decompressed.
	maxDecompressWait = 500 * time.Millisecond
)

// codec is a Content-Encoding, with a pool of its decompressors.
type codec struct {
	name string
	pool sync.Pool
}

type decompressor interface {
	io.Reader
	Reset(io.Reader) error
}

var (
	gzipCodec = &codec{name: "gzip", pool: sync.Pool{New: func() any { return new(gzip.Reader) }}}
	zstdCodec = &codec{name: "zstd", pool: sync.Pool{New: func() any {
		// With a concurrency of 1 a decoder has no goroutines, and needs no Close.
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindowBytes)) // the options are valid
		return d
	}}}
)

// codecOf returns nil for a body that is not compressed.
func codecOf(header http.Header) (*codec, error) {
	switch name := strings.ToLower(strings.Join(header["Content-Encoding"], ", ")); name {
	case "", "identity":
		return nil, nil
	case "gzip", "x-gzip":
		return gzipCodec, nil
	case "zstd":
		return zstdCodec, nil
	default:
		return nil, broker.Errorf(codeUnsupportedMedia, "Content-Encoding %.64q is not supported; use gzip, zstd or none", name)
	}
}

// decompress hands consume a reader of the decompressed body. The body has
// arrived in full, so no slow sender holds a decompressor, and one a core is
// enough; that bounds the memory of their windows.
func (s *Server) decompress(c *codec, body []byte, consume func(io.Reader) error) error {
	select {
	case s.decompressing <- struct{}{}:
		defer func() { <-s.decompressing }()
	case <-time.After(maxDecompressWait):
		return broker.Errorf(broker.CodeOverloaded, "too many bodies are waiting to be decompressed; nothing was stored, so retry shortly")
	}
	d := c.pool.Get().(decompressor)
	defer c.pool.Put(d)
	source := bytes.NewReader(body)
	defer source.Reset(nil) // so that the pool does not keep the body alive

	err := d.Reset(source)
	if err == nil {
		err = consume(d)
	}
	switch {
	case err == nil || broker.CodeOf(err) != "":
		return err
	case errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return broker.Errorf(broker.CodeTooLarge, "the zstd body needs a window above 8MiB; compress it without --long or --ultra")
	}
	return invalidRequest("the body is not valid %s, as its Content-Encoding claims: %v", c.name, err)
}
