package api

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/eventjson"
	"github.com/eventweir/weir/internal/supervise"
)

// definition is the settings of a job, some of which may be secret.
type definition[D any] interface {
	supervise.Definition
	redactable[D]
}

// supervisor is a supervise.Supervisor, or a service that refines one.
type supervisor[D, P any] interface {
	Sync(ctx context.Context) error
	OwnedAs(name string) string
	Names() []string
	Status(name string) (supervise.Status[D, P], error)
	Update(ctx context.Context, name string, define func(previous *D) (D, error)) (created bool, err error)
	Amend(ctx context.Context, name string, amend func(*D)) error
	Restart(ctx context.Context, name string, between func(D, broker.Owner) error) error
	Delete(ctx context.Context, name string) error
}

// jobs serves one kind of supervised job. Reply describes one of them.
type jobs[D definition[D], P, Reply any] struct {
	// noun names the kind, and the parameter of the path that names a job.
	noun       string
	supervisor supervisor[D, P]
	setPaused  func(*D, bool)
	// reply is given a definition that holds no secrets.
	reply func(jobState, D, P) Reply
}

// jobState is what the description of every job begins with.
type jobState struct {
	Name  string  `json:"name"`
	State string  `json:"state" enums:"starting,snapshotting,streaming,retrying,paused,failed"`
	Since instant `json:"since" swaggertype:"string" format:"date-time"`
	// The definition came from the configuration file, which restores it at the next start or SIGHUP.
	Declared bool `json:"declared"`
	// Stays after the job has recovered.
	LastError   string   `json:"last_error,omitempty"`
	LastErrorAt *instant `json:"last_error_at,omitempty" swaggertype:"string" format:"date-time"`
}

func (j jobs[D, P, Reply]) describe(status supervise.Status[D, P]) Reply {
	state := jobState{Name: status.Name, State: string(status.State), Since: instant(status.Since), Declared: status.Declared}
	if status.LastError != "" {
		state.LastError, state.LastErrorAt = status.LastError, new(instant(status.LastErrorAt))
	}
	return j.reply(state, status.Definition.Redacted(), status.Progress)
}

func (j jobs[D, P, Reply]) send(x *exchange, status int, name string) error {
	job, err := j.supervisor.Status(name)
	if err != nil {
		return err
	}
	return sendJSON(x, status, typeJSON, j.describe(job))
}

// list describes each job as its owner sees it.
func (j jobs[D, P, Reply]) list(x *exchange) (replies []Reply, next string, err error) {
	if err := j.supervisor.Sync(x.ctx); err != nil {
		return nil, "", err
	}
	names, next, err := page(&x.query, j.supervisor.Names(), func(name string) string { return name })
	var found []supervise.Status[D, P]
	for _, name := range names {
		if status, err := j.supervisor.Status(name); err == nil { // or it has just been deleted
			found = append(found, status)
		}
	}
	replies = convert(found, j.describe)
	var asking sync.WaitGroup // supervise.MaxJobs bounds it
	for i, status := range found {
		if !status.Remote || x.server.opts.Peers == nil {
			continue
		}
		asking.Go(func() {
			var err error
			if replies[i], err = askOwner[Reply](x, j.supervisor.OwnedAs(status.Name), x.request.URL.Path+"/"+status.Name); err != nil {
				status.LastError, status.LastErrorAt = "the gateway that runs it cannot be asked at present: "+err.Error(), time.Now()
				replies[i] = j.describe(status)
			}
		})
	}
	asking.Wait()
	return replies, next, err
}

func (j jobs[D, P, Reply]) get(x *exchange) error {
	name, err := x.name(j.noun)
	if err != nil {
		return err
	}
	if err := j.supervisor.Sync(x.ctx); err != nil { // it may have only just become the owner
		return err
	}
	return j.send(x, http.StatusOK, name)
}

func (j jobs[D, P, Reply]) put(x *exchange) error {
	name, body, err := j.read(x)
	if err != nil {
		return err
	}
	var created bool
	if paused, only := onlyPaused(body); only {
		err = j.supervisor.Amend(x.ctx, name, func(d *D) { j.setPaused(d, paused) })
	} else {
		created, err = j.supervisor.Update(x.ctx, name, func(previous *D) (D, error) { return decodeDefinition(body, previous) })
	}
	if err != nil {
		return withLine(err, body)
	}
	return j.send(x, createdOrOK(created), name)
}

func (j jobs[D, P, Reply]) read(x *exchange) (name string, body []byte, err error) {
	if name, err = x.name(j.noun); err != nil {
		return "", nil, err
	}
	if body, err = x.readControl(); err == nil && len(bytes.TrimSpace(body)) == 0 {
		err = invalidRequest("the body is empty; send the %s's definition as JSON", j.noun)
	}
	return name, body, err
}

func (j jobs[D, P, Reply]) delete(x *exchange) error {
	name, err := x.name(j.noun)
	if err != nil {
		return err
	}
	return x.sendNoContent(j.supervisor.Delete(x.ctx, name))
}

func (j jobs[D, P, Reply]) retry(x *exchange) error {
	name, err := x.name(j.noun)
	if err == nil {
		_, err = decodeBody[struct{}](x)
	}
	if err == nil {
		err = j.supervisor.Restart(x.ctx, name, nil)
	}
	if err != nil {
		return err
	}
	return j.send(x, http.StatusOK, name)
}

func onlyPaused(body []byte) (paused, only bool) {
	request, err := decodeJSON[struct {
		Paused *bool `json:"paused"`
	}](body)
	if err != nil || request.Paused == nil {
		return false, false
	}
	return *request.Paused, true
}

// withLine adds to a mistake in a definition the line of body that it is on.
func withLine(err error, body []byte) error {
	mistake, ok := errors.AsType[*supervise.FieldError](err)
	if !ok {
		return err
	}
	offsets := supervise.Places{}
	for decoder := jsontext.NewDecoder(bytes.NewReader(body)); decoder.PeekKind() != 0; {
		if _, err := decoder.ReadToken(); err != nil {
			break
		}
		offsets.Add(strings.Join(slices.Collect(decoder.StackPointer().Tokens()), "."), int(decoder.InputOffset()))
	}
	return broker.Errorf(broker.CodeOf(err), "line %d: %w", eventjson.Line(body, offsets.Of(mistake.Path)), err)
}
