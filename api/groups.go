package api

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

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
	names = slices.DeleteFunc(names, func(name string) bool { return !x.caller.MayUse(name) })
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
	if err := settings.validate(); err != nil {
		return err
	}
	description, created, err := s.configureGroup(x, group, settings)
	if err != nil {
		return err
	}
	return sendJSON(x, createdOrOK(created), typeJSON, describeGroup(description))
}

// configureGroup stores settings. CheckPush may use the network, so it runs
// outside the group, and again if the setting changed in the meantime.
func (s *Server) configureGroup(x *exchange, group string, settings groupSettings) (_ groups.Description, created bool, _ error) {
	ctx := x.ctx
	if settings.Push.value == nil {
		var refusal error
		description, created, err := s.opts.Groups.Put(ctx, group, func(current *groups.Settings) {
			before := *current
			settings.applyTo(current)
			if refusal = x.mayChangeGroup(group, before, *current); refusal != nil {
				*current = groups.Settings{} // which is invalid, so nothing is stored
			}
		})
		return description, created, cmp.Or(refusal, err)
	}
	if !x.caller.Admin {
		return groups.Description{}, false, errPushIsForAdmins
	}
	for {
		before, err := s.opts.Groups.Describe(ctx, group)
		if err != nil && broker.CodeOf(err) != groups.CodeGroupNotFound {
			return groups.Description{}, false, err
		}
		push, err := settings.Push.value.over(before.Settings.Push)
		if err != nil {
			return groups.Description{}, false, err
		}
		if push.URL == "" {
			return groups.Description{}, false, broker.Errorf(broker.CodeInvalidConfig, `push needs a "url"; to stop pushing, send {"push": null}`)
		}
		if err := s.opts.CheckPush(ctx, push); err != nil {
			return groups.Description{}, false, err
		}
		var stale bool
		after, created, err := s.opts.Groups.Put(ctx, group, func(current *groups.Settings) {
			if stale = current.Push != before.Settings.Push; !stale {
				settings.applyTo(current)
				current.Push = push
			}
		})
		if !stale {
			return after, created, err
		}
	}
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
	if !x.caller.Admin {
		description.Settings.Push.URL = originOf(description.Settings.Push.URL)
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
