package api

import (
	"net/http"

	"github.com/eventweir/weir/api/internal/confluent"
	"github.com/eventweir/weir/broker"
)

// producer is a call that publishes, with the memory of one commit.
type producer struct {
	call
	upload *upload
	route  *route
}

func (p producer) Reserve(bytes int64) error { return p.upload.claim.grow(bytes) }

func (p producer) MaxRecords() int { return p.x.server.opts.MaxRequestEvents }

func (p producer) Audit() { p.x.audit(p.route) }

func (p producer) Publish(messages []broker.Message) ([]broker.Placement, error) {
	s := p.x.server
	_, placements, err := s.store(p.x, p.upload, messages, broker.Commit{}, s.opts.Engine.Commit)
	return placements, err
}

// produceRoute completes the route of a REST Proxy's produce.
func produceRoute(r route, produce confluent.ProduceFunc, mayStream bool) route {
	whole := r
	whole.handle = func(x *exchange) error {
		u := x.server.newUpload()
		defer u.release()
		text, err := u.readJSON(x)
		if err != nil {
			return err
		}
		produced, err := produce(producer{x.asCall(), u, &whole}, text, confluent.Whole)
		if err == nil {
			x.send(http.StatusOK, contentType{produced.ContentType}, produced.Reply)
		}
		return err
	}
	if !mayStream {
		return whole
	}
	r.traits |= streamsBody
	r.handle = func(x *exchange) error {
		if x.request.ContentLength >= 0 || x.request.Header.Get("Content-Encoding") != "" || x.forwarded {
			return x.handle(&whole)
		}
		s := newRecordStream(x, &whole, produce)
		defer s.close()
		return s.run()
	}
	return r
}
