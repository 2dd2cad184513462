// Package schemas is a schema registry with Confluent's model and rules, for
// Avro and JSON Schema, and translates the events of topics that are bound to
// its subjects between JSON and Confluent's wire format.
//
// The registry is keyed state. Each gateway reads from a snapshot that follows
// that state, and one gateway at a time, the owner of OwnedAs, changes it. An id
// is never given to a second schema, unless one is imported under it after the
// first has been deleted for good. No schema causes a file or a URL to be read.
package schemas

import (
	"cmp"
	"context"
	"log/slog"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/eventweir/weir/broker"
)

// OwnedAs is the name whose owner makes every change but Bind. On another
// gateway a change fails with broker.CodeNotOwner.
const OwnedAs = "schemas"

// The failures of the registry.
const (
	CodeSubjectNotFound   broker.Code = "subject_not_found"
	CodeVersionNotFound   broker.Code = "version_not_found"
	CodeSchemaNotFound    broker.Code = "schema_not_found"
	CodeSubjectDeleted    broker.Code = "subject_deleted"
	CodeSubjectNotDeleted broker.Code = "subject_not_deleted"
	CodeVersionDeleted    broker.Code = "version_deleted"
	CodeVersionNotDeleted broker.Code = "version_not_deleted"
	CodeIncompatible      broker.Code = "incompatible_schema"
	CodeInvalidSchema     broker.Code = "invalid_schema"
	CodeInvalidSubject    broker.Code = "invalid_subject"
	CodeInvalidLevel      broker.Code = "invalid_compatibility"
	CodeInvalidMode       broker.Code = "invalid_mode"
	CodeSchemaTooLarge    broker.Code = "schema_too_large"
	CodeNotPermitted      broker.Code = "operation_not_permitted"
	CodeReferenced        broker.Code = "schema_referenced"
)

// Options configures a Registry.
type Options struct {
	// Stored says where a topic holds each event's id, with a negative offset if
	// it does not. Without it, a retry that follows a new version is a conflict.
	Stored func(context.Context, broker.TopicID, []broker.Event) ([]broker.Placement, error)
	Logger *slog.Logger
}

// Registry is one gateway's view of the registry. It is safe for concurrent use.
type Registry struct {
	engine broker.Engine
	opts   Options

	catalog atomic.Pointer[Catalog]
	// checked is when a read of the state last began that the catalog reflects.
	checked  atomic.Pointer[time.Time]
	compiled cache

	// Each of these turns has one slot. Writing guards owner.
	loading, writing turn
	owner            broker.Owner

	// large has a slot for each large value that is being encoded.
	large turn

	stop    context.CancelFunc
	stopped chan struct{}
}

// turn is a lock whose wait ends with a context.
type turn chan struct{}

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t turn) end() { <-t }

// Open reads the registry, and follows its changes until Close.
func Open(ctx context.Context, engine broker.Engine, opts Options) (*Registry, error) {
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	r := &Registry{engine: engine, opts: opts, loading: make(turn, 1), writing: make(turn, 1), stopped: make(chan struct{})}
	r.compiled.turns, r.large = make(turn, maxCompiling), make(turn, runtime.GOMAXPROCS(0))
	r.catalog.Store(&Catalog{})
	wake := make(chan struct{}, 1)
	unwatch := engine.WatchState(statePrefix, wake)
	if _, err := r.load(ctx); err != nil {
		unwatch()
		return nil, err
	}
	ctx, r.stop = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer close(r.stopped)
		defer unwatch()
		r.follow(ctx, wake)
	}()
	return r, nil
}

// Close stops following the state. No call may be under way.
func (r *Registry) Close() {
	r.stop()
	<-r.stopped
	r.disown()
}

func (r *Registry) follow(ctx context.Context, wake <-chan struct{}) {
	const retryDelay = time.Second
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-wake:
		case <-retry:
		}
		if _, err := r.load(ctx); err != nil && ctx.Err() == nil {
			r.opts.Logger.Warn("could not read the schema registry; retrying", "error", err)
			retry = time.After(retryDelay)
		}
	}
}

// load replaces the catalog with one that has every change made before the call.
func (r *Registry) load(ctx context.Context) (*Catalog, error) {
	if err := r.loading.take(ctx); err != nil {
		return nil, err
	}
	defer r.loading.end()
	began := time.Now()
	entries, err := r.engine.State(ctx, statePrefix)
	if err != nil {
		return nil, err
	}
	c, err := readCatalog(entries, r.catalog.Load())
	if err != nil {
		return nil, err
	}
	r.catalog.Store(c)
	r.checked.Store(&began)
	return c, nil
}

// Cached returns the registry at no cost. It may lack a change that another
// gateway has just made.
func (r *Registry) Cached() *Catalog { return r.catalog.Load() }

// Current returns the registry with every change to its schemas and settings
// that had returned, on any gateway, before the call.
func (r *Registry) Current(ctx context.Context) (*Catalog, error) {
	began, c := time.Now(), r.catalog.Load()
	entries, err := r.engine.State(ctx, headKey)
	if err != nil {
		return nil, err
	}
	if len(entries) > 0 && string(entries[0].Value) != string(c.head.stored) {
		return r.load(ctx)
	}
	r.checked.Store(&began)
	return c, nil
}

// Schema finds a schema by id, and reads the state only if it has not heard of it.
func (r *Registry) Schema(ctx context.Context, id int32) (*Schema, error) {
	if s := r.Cached().schemas[id]; s != nil {
		return s, nil
	}
	c, err := r.Current(ctx)
	if err != nil {
		return nil, err
	}
	return c.Schema(id)
}

// change commits what decide makes of the current catalog. While this gateway
// owns the registry nobody else can change that, and if it has ceased to, the
// commit is fenced and decide is asked again.
func (r *Registry) change(ctx context.Context, decide func(*edit) error) error {
	const attempts = 5
	if err := r.writing.take(ctx); err != nil {
		return err
	}
	defer r.writing.end()
	for range attempts {
		if err := r.tryChange(ctx, decide); broker.CodeOf(err) != broker.CodeFenced {
			return err
		}
	}
	return broker.Errorf(broker.CodeUnavailable, "the schema registry is moving between gateways; nothing was changed, so retry shortly")
}

func (r *Registry) tryChange(ctx context.Context, decide func(*edit) error) (err error) {
	if r.owner == nil {
		owner, err := r.engine.Own(ctx, OwnedAs)
		if err != nil {
			return err
		}
		r.owner = owner
	}
	c, err := r.load(ctx)
	if err != nil {
		return err
	}
	e := &edit{Catalog: c, head: c.head}
	if err := decide(e); err != nil || !e.changes() {
		return err
	}
	if _, err := r.engine.Commit(ctx, broker.Commit{State: e.states(), Owner: r.owner}); err != nil {
		r.disown() // owning anew settles a commit whose outcome is unknown
		return err
	}
	_, _ = r.load(ctx) // the change stands whatever this says, and follow retries
	return nil
}

func (r *Registry) disown() {
	if r.owner != nil {
		r.owner.Release()
		r.owner = nil
	}
}
