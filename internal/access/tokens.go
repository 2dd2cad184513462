package access

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/eventweir/weir/broker"
)

const (
	maxTokens   = 10_000
	tokenPrefix = "token/"
	// secretPrefix lets people and scanners recognise a token that has leaked.
	secretPrefix = "weir_"
	idBytes      = 8
)

var secretPattern = regexp.MustCompile(secretPrefix + `[A-Z2-7]{26,}|eyJ[\w-]+\.eyJ[\w-]+\.[\w-]+`)

// Redact hides any issued token or JWT in text.
func Redact(text string) string { return secretPattern.ReplaceAllString(text, "[token]") }

// Tokens holds the tokens that Weir has issued. The store is the truth, and
// requests read a copy of it that Refresh replaces.
type Tokens struct {
	store Store
	table atomic.Pointer[tokenTable]
	// refreshing is a lock that keeps an older copy from replacing a newer.
	refreshing chan struct{}

	// stale asks follow for a refresh, and is nil unless the store is shared.
	// ReadAhead is the last table whose age has done so.
	stale     chan struct{}
	readAhead atomic.Pointer[tokenTable]
}

// tokenTable never changes once it is published.
type tokenTable struct {
	byDigest map[digest]*Principal
	byKey    map[string]digest
	sorted   []*Principal
	// readAt is before the store was read.
	readAt time.Time
}

// storedToken is a token as the disk holds it, under token/ID. It is never rewritten.
type storedToken struct {
	Token
	SHA256 digest `json:"sha256"`
}

func newTokens(store Store) *Tokens {
	t := &Tokens{store: store, refreshing: make(chan struct{}, 1)}
	t.table.Store(&tokenTable{})
	return t
}

// Refresh reads the store again, and ends the requests of the tokens that have
// left it. Calls that wait together share one reading.
func (t *Tokens) Refresh(ctx context.Context) error {
	asked := time.Now()
	select {
	case t.refreshing <- struct{}{}:
		defer func() { <-t.refreshing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if t.table.Load().readAt.After(asked) {
		return nil
	}
	readAt := time.Now()
	states, err := t.store.State(ctx, tokenPrefix)
	if err != nil {
		return fmt.Errorf("read the tokens: %w", err)
	}
	old := t.table.Load()
	next := &tokenTable{byDigest: make(map[digest]*Principal, len(states)), byKey: make(map[string]digest, len(states)), readAt: readAt}
	for _, state := range states {
		sum, known := old.byKey[state.Key]
		p := old.byDigest[sum]
		if !known {
			var stored storedToken
			if json.Unmarshal(state.Value, &stored) != nil { // the error could quote the hash
				return broker.Errorf(broker.CodeDataDamaged, "the stored %s cannot be read", state.Key)
			}
			sum, p = stored.SHA256, &Principal{Token: stored.Token, Meter: newMeter(stored.Quota)}
			p.valid, p.revoke = context.WithCancel(context.Background())
		}
		next.byKey[state.Key], next.byDigest[sum], next.sorted = sum, p, append(next.sorted, p)
	}
	t.table.Store(next)
	for sum, p := range old.byDigest {
		if next.byDigest[sum] == nil {
			p.revoke()
		}
	}
	return nil
}

// Issue stores a token, with an ID and a Created of its own, and returns it
// with its secret, which cannot be learnt again.
func (t *Tokens) Issue(ctx context.Context, token Token) (_ Token, secret string, _ error) {
	if err := token.validate(); err != nil {
		return Token{}, "", err
	}
	if n := len(t.table.Load().sorted); n >= maxTokens {
		return Token{}, "", broker.Errorf(broker.CodeLimitReached, "there are %d tokens, the limit; delete those that have expired or are unused", n)
	}
	var id [idBytes]byte
	rand.Read(id[:])
	token.ID, token.Created = hex.EncodeToString(id[:]), time.Now().UTC().Truncate(time.Millisecond)
	secret = secretPrefix + rand.Text()
	value, err := json.Marshal(storedToken{Token: token, SHA256: digestOf(secret)})
	if err != nil {
		return Token{}, "", fmt.Errorf("encode a token: %w", err)
	}
	return token, secret, t.write(ctx, broker.State{Key: tokenPrefix + token.ID, Value: value})
}

func (t *Token) validate() error {
	switch {
	case t.Name == "":
		return invalid(`field "name" is missing; say who or what holds the token, as in {"name": "checkout", "publish": ["orders"]}`)
	case !t.HasNames() && !t.Monitor && t.Customer == "":
		return invalid(`the token could do nothing; give it "publish", "consume" and "groups", or "customer", "monitor" or "admin"`)
	case len(t.Groups) > 0 && len(t.Consume) == 0:
		return invalid(`a token can use a group only if it may read the group's topics; name them in "consume"`)
	case !t.Expires.IsZero() && !t.Expires.After(time.Now()):
		return invalid(`field "expires" is not in the future; give a duration such as "30d" or a later time, or leave it out for never`)
	}
	return cmp.Or(broker.CheckLabel("name", t.Name), t.Scopes.validate(), t.Quota.validate())
}

// Revoke removes a token. When it returns, every gateway refuses the token.
func (t *Tokens) Revoke(ctx context.Context, id string) error {
	if err := t.Refresh(ctx); err != nil {
		return err
	}
	p, err := t.Find(id)
	if err != nil {
		return err
	}
	err = t.write(ctx, broker.State{Key: tokenPrefix + id})
	if broker.CodeOf(err) == broker.CodeOutcomeUnknown {
		p.revoke() // in doubt, it stays out until a restart settles the matter
	}
	if err == nil && t.stale != nil {
		time.Sleep(trustedFor)
	}
	return err
}

func (t *Tokens) write(ctx context.Context, state broker.State) error {
	_, err := t.store.Commit(ctx, broker.Commit{State: []broker.State{state}})
	return errors.Join(err, t.Refresh(context.WithoutCancel(ctx)))
}

// Find returns the holder of a token.
func (t *Tokens) Find(id string) (*Principal, error) {
	table := t.table.Load()
	if sum, ok := table.byKey[tokenPrefix+id]; ok {
		return table.byDigest[sum], nil
	}
	// The id is not quoted, since people put the secret in its place.
	return nil, broker.Errorf(CodeTokenNotFound, "no token has that id; GET /v1/tokens lists the ids, which are not the secrets")
}

// List returns the holders of all tokens, expired ones included, sorted by ID.
// The caller must not modify the slice.
func (t *Tokens) List() []*Principal { return t.table.Load().sorted }
