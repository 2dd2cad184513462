package api

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/site"
)

// These routes are the site.Site that another Weir's mirror reads from or writes to.

const mirrorWritePath = "/v1/mirror/lanes/:mirror/:lane"

var typeBinary = contentType{"application/octet-stream"}

// site returns this Weir, as far as allow lets the caller reach it.
func (s *Server) site(allow func(topic string) bool) site.Local {
	return site.Local{Engine: s.opts.Engine, Coordinator: s.opts.Groups, Clustered: s.opts.Peers != nil, Defaults: s.opts.Router.Defaults(), Allow: allow}
}

// destination returns this Weir, as far as the caller may write to it.
func (x *exchange) destination() site.Local {
	local := x.server.site(x.caller.MayPublish)
	local.Explain = x.caller.ExplainPublish
	return local
}

func sendResult[Reply any](x *exchange, reply Reply, err error) error {
	if err != nil {
		return err
	}
	return sendJSON(x, http.StatusOK, typeJSON, reply)
}

// @Summary List topics with their ids, for a mirror
// @ID mirrorTopics
// @Tags mirror
// @Param query body site.Query true "Which topics"
// @Success 200 {object} site.Catalog
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/mirror/topics [post]
func (s *Server) mirrorTopics(x *exchange) error {
	query, err := decodeBody[site.Query](x)
	if err := cmp.Or(err, query.Check()); err != nil {
		return err
	}
	catalog, err := s.site(x.caller.MaySee).Topics(x.ctx, query)
	return sendResult(x, catalog, err)
}

// @Summary Create a topic or add partitions to it, for a mirror
// @ID mirrorEnsureTopic
// @Tags mirror
// @Param topic path string true "The topic's name"
// @Param settings body site.Settings true "Those of its source"
// @Success 200 {object} site.Topic
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/mirror/topics/{topic} [put]
func (s *Server) mirrorEnsureTopic(x *exchange) error {
	name, err := x.name("topic")
	settings, bodyErr := decodeBody[site.Settings](x)
	if err := cmp.Or(err, bodyErr); err != nil {
		return err
	}
	topic, err := s.site(nil).EnsureTopic(x.ctx, name, settings)
	return sendResult(x, topic, err)
}

// @Summary Read committed records from many partitions, for a mirror
// @Description The reply is a line of JSON that lists chunks, and then the records of each as frames of the disk format.
// @ID mirrorRead
// @Tags mirror
// @Produce octet-stream
// @Param wait query string false "How long to wait for a record, up to 5m" default(0s)
// @Param wants body []site.Want true "The partitions and offsets"
// @Success 200 {array} site.Chunk
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/mirror/read [post]
func (s *Server) mirrorRead(x *exchange) error {
	wait := x.query.wait(0)
	wants, err := decodeBody[[]site.Want](x)
	if err := cmp.Or(x.query.err, err); err != nil {
		return err
	}
	release, err := s.admitWaitingRead()
	if err != nil {
		return err
	}
	defer release()
	ctx, cancel := context.WithCancel(x.ctx)
	defer cancel()
	defer context.AfterFunc(s.stopping, cancel)()
	local := s.site(x.caller.MayConsume)
	local.Fetch = func(ctx context.Context, f broker.Fetch) (broker.Fetched, error) {
		return x.memory.fetch(ctx, s.opts.Engine, f)
	}
	chunks, err := local.NewReader().Read(ctx, wants, wait)
	if err := cmp.Or(err, x.caller.Check()); err != nil {
		return err
	}
	body, err := site.Encode(chunks)
	if err == nil {
		x.memory.add(int64(len(body)))
		x.send(http.StatusOK, typeBinary, body)
	}
	return err
}

// @Summary Read a mirror's checkpoints
// @ID mirrorCheckpoints
// @Tags mirror
// @Param mirror path string true "The mirror's id"
// @Param lane query int false "Only this lane's" minimum(0) maximum(15)
// @Success 200 {array} site.Checkpoint
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/mirror/lanes/{mirror} [get]
func (s *Server) mirrorCheckpoints(x *exchange) error {
	mirror, err := x.name("mirror")
	lane := param(&x.query, "lane", site.AllLanes, parseLane)
	if err := cmp.Or(err, x.query.err); err != nil {
		return err
	}
	checkpoints, err := x.destination().Checkpoints(x.ctx, mirror, lane)
	return sendResult(x, checkpoints, err)
}

func parseLane(text string) (int, error) {
	lane, err := strconv.ParseUint(text, 10, 8)
	if err != nil || lane >= site.Lanes {
		return 0, fmt.Errorf("%.32q is not a lane; they are 0 to %d", text, site.Lanes-1)
	}
	return int(lane), nil
}

// @Summary Store a mirror's records and checkpoints atomically
// @Description The body is a line of JSON that lists copies, and then the records of each as frames of the disk format. Unless each checkpoint's version follows the stored one, the answer is 409 fenced. The reply has the offsets that each copy's records were given.
// @ID mirrorWrite
// @Tags mirror
// @Accept octet-stream
// @Param mirror path string true "The mirror's id"
// @Param lane path int true "The lane"
// @Param copies body []site.Copy true "The copies"
// @Success 200 {array} []site.Span
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/mirror/lanes/{mirror}/{lane} [post]
func (s *Server) mirrorWrite(x *exchange) error {
	mirror, err := x.name("mirror")
	if err != nil {
		return err
	}
	lane, err := parseLane(x.path.ByName("lane"))
	if err != nil {
		return invalidRequest("%w", err)
	}
	if err := x.belongsAt(place{name: site.FenceName(mirror, lane)}); err != nil {
		return err
	}
	u := s.newUpload()
	defer u.release()
	copies, err := u.readCopies(x)
	if err != nil {
		return err
	}
	spans, err := x.destination().Accept(x.ctx, mirror, lane, copies)
	return sendResult(x, spans, err)
}

func (u *upload) readCopies(x *exchange) ([]site.Copy, error) {
	body, err := u.read(x)
	if err != nil {
		return nil, err
	}
	defer x.server.turnToParse(body)()
	copies, err := site.Decode[site.Copy](body, site.Limits{HeadBytes: maxControlBytes, Records: u.decoder.MaxEvents})
	if err != nil {
		return nil, broker.Errorf(cmp.Or(broker.CodeOf(err), broker.CodeInvalidRequest), "the body is not a mirror's: %w", err)
	}
	var bytes int64
	for _, c := range copies {
		for i := range c.Records {
			bytes += eventOverheadBytes + int64(len(c.Records[i].Headers))*headerOverheadBytes
		}
	}
	return copies, u.claim.grow(bytes)
}

// @Summary Find out whether some offsets hold only a mirror's copies
// @ID mirrorTrace
// @Tags mirror
// @Param probe body site.Probe true "The offsets, and the source"
// @Success 200 {object} site.Traced
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/mirror/trace [post]
func (s *Server) mirrorTrace(x *exchange) error {
	probe, err := decodeBody[site.Probe](x)
	if err != nil {
		return err
	}
	if !x.memory.admit(site.MaxReadBytes) {
		return errNoReplyMemory
	}
	traced, err := x.destination().Trace(x.ctx, probe)
	return sendResult(x, traced, err)
}

// @Summary List groups with their offsets, for a mirror
// @ID mirrorGroups
// @Tags mirror
// @Param selection body site.Selection true "Which groups"
// @Success 200 {array} site.Group
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/mirror/groups [post]
func (s *Server) mirrorGroups(x *exchange) error {
	selection, err := decodeBody[site.Selection](x)
	if err := cmp.Or(err, selection.Check()); err != nil {
		return err
	}
	all, err := s.site(x.caller.MayConsume).Groups(x.ctx, selection)
	return sendResult(x, slices.DeleteFunc(all, func(g site.Group) bool { return !x.caller.MayUse(g.Name) }), err)
}

// @Summary Make an idle group follow one at a mirror's source
// @ID mirrorAdopt
// @Tags mirror
// @Param group path string true "The group's name"
// @Param adoption body site.Adoption true "Its topics and offsets"
// @Success 200 {string} string "following, active or held"
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/mirror/groups/{group} [post]
func (s *Server) mirrorAdopt(x *exchange) error {
	group, err := x.name("group")
	adoption, bodyErr := decodeBody[site.Adoption](x)
	if err := cmp.Or(err, bodyErr); err != nil {
		return err
	}
	var given groups.Settings
	adoption.Configure(&given)
	before, err := x.visibleGroup(group)
	if len(before.Topics) > 0 {
		given.DeadLetter = before.DeadLetter
	}
	if err := cmp.Or(err, x.mayChangeGroup(group, before, given)); err != nil {
		return err
	}
	state, err := s.site(nil).Adopt(x.ctx, group, adoption)
	return sendResult(x, state, err)
}
