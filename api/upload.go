package api

import (
	"sync"

	"github.com/eventweir/weir/broker"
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
	u.claim.budget, u.runQueue = &s.publishMemory, &s.runQueue
	u.decoder.MaxEvents = s.opts.MaxRequestEvents
	return u
}

// turnToParse waits, if body is large, until a core is free of other such bodies.
// Their events take up to 20 times their text, and cannot be claimed until they
// are counted. The publish budget bounds the queue. Call done after parsing.
func (s *Server) turnToParse(body []byte) (done func()) {
	if len(body) < firstReadBytes {
		return func() {}
	}
	s.parsing <- struct{}{}
	return func() { <-s.parsing }
}

// claimEvents adds to the claim what messages hold beyond their text, and extraBytes for each.
func (u *upload) claimEvents(messages []broker.Message, extraBytes int64) error {
	bytes := int64(len(messages)) * (eventOverheadBytes + extraBytes)
	for i := range messages {
		bytes += int64(len(messages[i].Event.Headers)) * headerOverheadBytes
	}
	return u.claim.grow(bytes)
}

func (u *upload) release() {
	u.claim.release()
	if cap(u.received)+cap(u.decompressed) <= maxPooledBodyBytes {
		u.claim.budget, u.runQueue = nil, nil
		u.decoder.Reset()
		uploads.Put(u)
	}
}
