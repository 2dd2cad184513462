package access

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/eventweir/weir/broker"
)

// The log is keyed state, which can still be written when the disk is too full
// for events. It has two parts, each with its own bound, so that neither a scoped
// token nor routine work can push out what administrators did.
const (
	auditPrefix  = "audit/"
	adminPart    = auditPrefix + "admin/"
	scopedPart   = auditPrefix + "scoped/"
	auditEntries = 2_500
)

// Audit is the durable log of administrative requests.
type Audit struct {
	store  Store
	logger *slog.Logger
	// keep bounds the entries of each part.
	keep int
}

// Entry records one request. It holds no body and no query.
type Entry struct {
	// Cursor sorts newer entries first. List sets it.
	Cursor  string    `json:"-"`
	Time    time.Time `json:"time"`
	Actor   string    `json:"actor"`
	TokenID string    `json:"token_id,omitempty"`
	Remote  string    `json:"remote"`
	Method  string    `json:"method"`
	Path    string    `json:"path"`
	Status  int       `json:"status"`
	// Created is the id of the token that the request issued.
	Created string `json:"created,omitempty"`
	// Routine marks, for Record, what an application does all day with an administrator's token.
	Routine bool `json:"-"`
}

// Record logs what a caller did, and stores it in place of the oldest entry if
// the log is full. The request has taken effect, so a failure is only logged.
func (a *Audit) Record(ctx context.Context, by *Principal, e Entry) {
	e.Time, e.Actor, e.TokenID = time.Now().UTC(), by.Name, by.ID
	attrs := []any{"actor", e.Actor, "token_id", e.TokenID, "remote", e.Remote, "method", e.Method, "path", e.Path, "status", e.Status}
	if e.Created != "" {
		attrs = append(attrs, "created", e.Created)
	}
	a.logger.Info("audit", attrs...)
	part := scopedPart
	if by.Admin && !e.Routine {
		part = adminPart
	}
	if err := a.append(context.WithoutCancel(ctx), part, e); err != nil {
		a.logger.Error("could not store an entry of the audit log", append(attrs, "error", err)...)
	}
}

func (a *Audit) append(ctx context.Context, part string, e Entry) error {
	value, err := json.Marshal(e)
	if err != nil {
		return err
	}
	stored, err := a.store.State(ctx, part)
	if err != nil {
		return err
	}
	key := fmt.Sprintf("%s%016x%08x", part, math.MaxInt64-e.Time.UnixNano(), rand.Uint32())
	c := broker.Commit{State: []broker.State{{Key: key, Value: value}}}
	for _, old := range stored[min(len(stored), a.keep-1):] {
		c.State = append(c.State, broker.State{Key: old.Key})
	}
	_, err = a.store.Commit(ctx, c)
	return err
}

// List returns every entry, newest first.
func (a *Audit) List(ctx context.Context) ([]Entry, error) {
	states, err := a.store.State(ctx, auditPrefix)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, len(states))
	for i, state := range states {
		if err := json.Unmarshal(state.Value, &entries[i]); err != nil {
			return nil, broker.Errorf(broker.CodeDataDamaged, "the stored %s cannot be read: %w", state.Key, err)
		}
		entries[i].Cursor = state.Key[strings.LastIndexByte(state.Key, '/')+1:]
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Cursor, b.Cursor) })
	return entries, nil
}
