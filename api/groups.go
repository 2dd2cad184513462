package api

import (
	"net/http"
	"time"

	"github.com/eventweir/weir/groups"
)

// groupSettings is a group's configuration. A request gives the fields that it
// changes, and a reply gives all.
type groupSettings struct {
	Topics *[]string `json:"topics,omitempty" example:"orders"`
	// Where the group begins: "earliest", "latest" or a time. Changing it moves nothing.
	Start   *point    `json:"start,omitempty" swaggertype:"string" example:"earliest"`
	Order   *string   `json:"order,omitempty" enums:"partition"`
	Lease   *duration `json:"lease,omitempty" swaggertype:"string" example:"30s"`
	Paused  *bool     `json:"paused,omitempty" example:"false"`
	Backoff backoff   `json:"backoff,omitempty"`
} // @name GroupSettings

// backoff bounds the delay before a failed event is delivered again.
type backoff struct {
	Min *duration `json:"min,omitempty" swaggertype:"string" example:"100ms"`
	Max *duration `json:"max,omitempty" swaggertype:"string" example:"1m"`
} // @name Backoff

func (g groupSettings) applyTo(s *groups.Settings) {
	assign(&s.Topics, g.Topics)
	assign(&s.Start, (*groups.Point)(g.Start))
	assign(&s.Order, (*groups.Order)(g.Order))
	assign(&s.Lease, (*time.Duration)(g.Lease))
	assign(&s.Paused, g.Paused)
	assign(&s.Backoff.Min, (*time.Duration)(g.Backoff.Min))
	assign(&s.Backoff.Max, (*time.Duration)(g.Backoff.Max))
}

func settingsOf(s groups.Settings) groupSettings {
	return groupSettings{
		Topics:  new(s.Topics),
		Start:   new(point(s.Start)),
		Order:   new(string(s.Order)),
		Lease:   new(duration(s.Lease)),
		Paused:  new(s.Paused),
		Backoff: backoff{Min: new(duration(s.Backoff.Min)), Max: new(duration(s.Backoff.Max))},
	}
}

type groupList struct {
	Groups []groupSummary `json:"groups"`
	// The "after" of the next page, if there is one.
	Next string `json:"next,omitempty"`
} // @name GroupList

type groupSummary struct {
	Name string `json:"name" example:"billing"`
} // @name GroupSummary

// @Summary List groups
// @ID listGroups
// @Tags groups
// @Param after query string false "The previous page's next"
// @Param max query int false "Groups on a page" default(1000) minimum(1) maximum(10000)
// @Success 200 {object} groupList
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/groups [get]
func (s *Server) listGroups(x *exchange) error {
	names, err := s.opts.Groups.Names(x.ctx)
	if err != nil {
		return err
	}
	names, next, err := page(&x.query, names, func(name string) string { return name })
	if err != nil {
		return err
	}
	summaries := convert(names, func(name string) groupSummary { return groupSummary{Name: name} })
	return sendJSON(x, http.StatusOK, typeJSON, groupList{Groups: summaries, Next: next})
}

// @Summary Create a group, or change the settings given
// @ID putGroup
// @Tags groups
// @Param group path string true "The group's name"
// @Param settings body groupSettings true "The settings to change"
// @Success 200 {object} groupDescription
// @Success 201 {object} groupDescription
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/groups/{group} [put]
func (s *Server) putGroup(x *exchange) error {
	group, settings, err := decodeGroupRequest[groupSettings](x)
	if err != nil {
		return err
	}
	description, created, err := s.opts.Groups.Put(x.ctx, group, settings.applyTo)
	if err != nil {
		return err
	}
	return sendJSON(x, createdOrOK(created), typeJSON, describeGroup(description))
}

// @Summary Describe a group: its settings, members, leases and lag
// @ID getGroup
// @Tags groups
// @Param group path string true "The group's name"
// @Success 200 {object} groupDescription
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/groups/{group} [get]
func (s *Server) getGroup(x *exchange) error {
	group, err := x.name("group")
	if err != nil {
		return err
	}
	description, err := s.opts.Groups.Describe(x.ctx, group)
	if err != nil {
		return err
	}
	return sendJSON(x, http.StatusOK, typeJSON, describeGroup(description))
}

// @Summary Delete a group and its offsets
// @ID deleteGroup
// @Tags groups
// @Param group path string true "The group's name"
// @Success 204
// @Failure default {object} problem "The code says what went wrong"
// @Router /v1/groups/{group} [delete]
func (s *Server) deleteGroup(x *exchange) error {
	group, err := x.name("group")
	if err != nil {
		return err
	}
	return x.sendNoContent(s.opts.Groups.Delete(x.ctx, group))
}

func decodeGroupRequest[Request any](x *exchange) (group string, request Request, err error) {
	if group, err = x.name("group"); err == nil {
		request, err = decodeBody[Request](x)
	}
	return group, request, err
}
