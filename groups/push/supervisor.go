package push

import (
	"context"
	"time"

	"github.com/eventweir/weir/groups"
)

// supervisor keeps the pushers in step with the groups' settings. It belongs to
// one goroutine.
type supervisor struct {
	*Service
	// settings is nil while they cannot be read.
	settings map[string]groups.Settings
	pushers  map[string]context.CancelFunc

	failures backoff
	retry    <-chan time.Time
}

// lookup asks the supervisor where a group pushes to.
type lookup struct {
	group string
	reply chan<- groups.Push
}

func (s *Service) supervise(ctx context.Context) {
	v := supervisor{Service: s, pushers: make(map[string]context.CancelFunc)}
	changed := s.groups.SettingsChanged()
	v.reload(ctx)
	for {
		select {
		case <-ctx.Done():
			return
		case <-changed:
			v.reload(ctx)
		case <-v.retry:
			v.reload(ctx)
		case l := <-s.lookups:
			select {
			case <-changed:
				v.reload(ctx)
			default:
			}
			l.reply <- v.settings[l.group].Push
		}
	}
}

func (v *supervisor) reload(ctx context.Context) {
	settings, err := v.groups.Pushing(ctx)
	if err != nil {
		if ctx.Err() == nil {
			v.opts.Logger.Error("cannot read the groups' push settings; pushes wait until that succeeds", "error", err)
		}
		v.settings, v.retry = nil, time.After(v.failures.next())
		return
	}
	v.settings, v.retry, v.failures = settings, nil, backoff{}

	for group, stop := range v.pushers {
		if _, pushing := settings[group]; !pushing {
			stop()
			delete(v.pushers, group)
		}
	}
	for group := range settings {
		if v.pushers[group] == nil {
			ctx, stop := context.WithCancel(ctx)
			v.pushers[group] = stop
			v.running.Go(func() { newPusher(v.Service, group).run(ctx) })
		}
	}
}

// settingOf returns a group's push setting, which reflects every change that has
// returned: an event published after a URL was replaced never goes to the old
// one. The URL is empty if the group must not push now.
func (s *Service) settingOf(ctx context.Context, group string) groups.Push {
	reply := make(chan groups.Push, 1)
	select {
	case s.lookups <- lookup{group, reply}:
		return <-reply
	case <-ctx.Done():
		return groups.Push{}
	}
}
