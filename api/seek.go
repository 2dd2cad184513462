package api

import (
	"cmp"
	"net/http"

	"github.com/eventweir/weir/groups"
)

type seekRequest struct {
	// "earliest", "latest" or a time of arrival, for every partition.
	To *point `json:"to,omitempty" swaggertype:"string" example:"earliest"`
	// In place of "to": the partitions to move, and where.
	Offsets []givenPosition `json:"offsets,omitempty"`
	DryRun  bool            `json:"dry_run,omitempty"`
} // @name SeekRequest

type seekReply struct {
	Before []position `json:"before"`
	After  []position `json:"after"`
} // @name SeekReply

// @Summary Move a group's offsets
// @Description Voids the leases on the partitions that it moves.
// @ID seek
// @Tags groups
// @Param group path string true "The group's name"
// @Param dry_run query bool false "Report what would happen, and change nothing"
// @Param request body seekRequest true "Where to"
// @Success 200 {object} seekReply
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/groups/{group}/seek [post]
func (s *Server) seek(x *exchange) error {
	dryRun := choice(&x.query, "dry_run", booleans)
	group, request, err := decodeGroupRequest[seekRequest](x)
	if err := cmp.Or(err, x.query.err); err != nil {
		return err
	}
	request.DryRun = request.DryRun || dryRun
	x.dryRun = request.DryRun
	seek, err := request.toSeek()
	if err != nil {
		return err
	}
	sought, err := s.opts.Groups.Seek(x.ctx, group, seek)
	if err != nil {
		return err
	}
	toPosition := func(p groups.Position) position { return position(p) }
	return sendJSON(x, http.StatusOK, typeJSON, seekReply{Before: convert(sought.Before, toPosition), After: convert(sought.After, toPosition)})
}

func (r seekRequest) toSeek() (groups.Seek, error) {
	seek := groups.Seek{DryRun: r.DryRun}
	if (r.To == nil) == (len(r.Offsets) == 0) {
		return seek, invalidRequest(`give either "to" ("earliest", "latest" or a time) or a list of "offsets"`)
	}
	assign(&seek.To, (*groups.Point)(r.To))
	var err error
	seek.Offsets, err = positionsOf("offsets", r.Offsets)
	return seek, err
}
