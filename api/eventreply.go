package api

import (
	"net/http"
	"time"
)

// replyChunkBytes is how much of a reply is encoded before it is written.
const replyChunkBytes = 256 << 10

// sendEvents answers with an object whose member "events" has count elements,
// each appended by event, and whose other members are appended by rest. A reply
// of less than a chunk has a Content-Length and takes one write. A failure shows
// in flush.
func (x *exchange) sendEvents(count int, event func(dst []byte, i int) []byte, rest func(dst []byte) []byte) {
	buffer := replyBuffers.Get().(*[]byte)
	defer recycleReplyBuffer(buffer)
	dst, chunked := (*buffer)[:0], false
	dst = append(dst, `{"events":[`...)
	for i := range count {
		if i > 0 {
			dst = append(dst, ',')
		}
		if dst = event(dst, i); len(dst) < replyChunkBytes {
			continue
		}
		if !chunked {
			chunked = true
			// One deadline covers every chunk, so a trickle cannot hold memory for longer.
			_ = x.connection().SetWriteDeadline(time.Now().Add(x.server.opts.WriteTimeout))
			x.writer.Header()["Content-Type"] = typeJSON
		}
		if x.writeCharged(dst) != nil {
			return
		}
		dst = dst[:0]
	}
	*buffer = append(rest(append(dst, ']')), "}\n"...)
	if !chunked {
		x.sendHeader(http.StatusOK, typeJSON, len(*buffer))
	}
	_ = x.writeCharged(*buffer)
}

// writeCharged counts encoded events as reply memory until the network takes them.
func (x *exchange) writeCharged(encoded []byte) error {
	x.memory.add(int64(len(encoded)))
	defer x.memory.add(-int64(len(encoded)))
	_, err := x.writer.Write(encoded)
	return err
}
