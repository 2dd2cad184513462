package api

import (
	"sync"

	"github.com/eventweir/weir/internal/eventjson"
)

const (
	// eventOverheadBytes is about what an event costs on its way to the disk and
	// back, beyond its text: a message, an append, an id and a result.
	eventOverheadBytes = 512
	maxPooledBodyBytes = 1 << 20
)

// upload is the memory of one publish, charged to the server's budget. Events
// point into it, which is safe because a commit keeps none of their memory.
type upload struct {
	bodyReader
	decoder eventjson.Decoder
}

var uploads = sync.Pool{New: func() any { return new(upload) }}

func (s *Server) newUpload() *upload {
	u := uploads.Get().(*upload)
	u.maxBytes = s.opts.MaxRequestBytes
	u.claim.budget = &s.publishMemory
	u.decoder.MaxEvents = s.opts.MaxRequestEvents
	return u
}

func (u *upload) release() {
	u.claim.release()
	if cap(u.received)+cap(u.decompressed) <= maxPooledBodyBytes {
		u.claim.budget = nil
		u.decoder.Reset()
		uploads.Put(u)
	}
}
