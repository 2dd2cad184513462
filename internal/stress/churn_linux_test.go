package stress

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/eventweir/weir/internal/expect"
	"github.com/eventweir/weir/internal/testpg"
	"github.com/eventweir/weir/internal/testweir"
)

// churn is a light load that leaves nothing behind: what it creates it deletes,
// under a name that it never uses again, and what it publishes expires.
type churn struct {
	*weir
	bank     *pgx.Conn
	hook     string
	received atomic.Int64 // by the hook
}

func startChurn(t *testing.T) *churn {
	t.Helper()
	dsn := testpg.Start(t).NewDatabase(t)
	expect.NoError(t, exec.Command(testweir.Binary(t), "migrate", "--postgres", dsn).Run())
	testpg.Exec(t, dsn, `
		INSERT INTO customers SELECT i, 'customer ' || i FROM generate_series(1, 20) i;
		INSERT INTO accounts SELECT i, i FROM generate_series(1, 20) i`)
	bank, err := pgx.Connect(t.Context(), dsn)
	expect.NoError(t, err)
	t.Cleanup(func() { _ = bank.Close(context.Background()) })

	c := &churn{bank: bank}
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if c.received.Add(1)%10 == 0 {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	t.Cleanup(hook.Close)
	c.hook = hook.URL
	c.weir = startWeir(t, "--partitions=2", "--retention=20s", "--segment-bytes=32KiB", "--dedup-window=10s", "--push-allow=127.0.0.1")
	expect.NoError(t, c.do(
		`PUT /v1/topics/orders {}`,
		`PUT /v1/topics/balances {"compact": true, "retention": "forever"}`,
		`PUT /v1/topics/billing.dead {}`,
		`PUT /v1/groups/billing {"topics": ["orders"], "order": "key", "lease": "2s"}`,
		`PUT /v1/groups/hook {"topics": ["invoices"], "push": {"url": "`+c.hook+`"}}`,
		`PUT /v1/sources/bank {"postgres": "`+dsn+`", "tables": ["public.accounts", "public.transactions"], "topic": "bank"}`,
		`PUT /v1/enrichers/payments {"input": "bank", "output": "payments", "filter": "value.source.table == 'transactions' && value.op == 'c'",
			"joins": [{"name": "account", "table": "public.accounts", "key": "value.after.account_id"}]}`,
		`PUT /v1/alerts/large {"input": "payments", "customer": "value.joins.account.customer_id", "id": "value.after.id",
			"amount": "value.after.amount", "currency": "value.after.currency", "default_threshold": "500", "window": "20s"}`,
	))
	return c
}

// run does each activity the given number of times, or until ctx ends.
func (c *churn) run(ctx context.Context, times int) error {
	const ms = time.Millisecond
	work, ctx := errgroup.WithContext(ctx)
	for _, a := range []struct {
		name  string
		every time.Duration
		step  func(n int) error
	}{
		{"publish", 100 * ms, c.publish},
		{"consume", 100 * ms, c.consume},
		{"transact", 250 * ms, c.transact},
		{"stream", 500 * ms, c.stream},
		{"hang up", 500 * ms, c.hangUp},
		{"come and go", 500 * ms, c.comeAndGo},
		{"bank", 200 * ms, c.pay},
		{"short-lived jobs", 2000 * ms, c.shortJobs},
		{"operate", 10_000 * ms, c.operate},
	} {
		work.Go(func() error {
			if err := repeat(ctx, a.every, times, a.step); err != nil {
				return fmt.Errorf("%s: %w", a.name, err)
			}
			return nil
		})
	}
	return work.Wait()
}

var filler = strings.Repeat("x", 200)

// publish repeats half of the previous request's ids.
func (c *churn) publish(n int) error {
	events := make([]testweir.Event, 6)
	for i := range events {
		id := fmt.Sprint(3*n + i)
		events[i] = testweir.Event{ID: id, Key: id, Value: filler}
	}
	_, err := c.Publish("orders", events...)
	_, compactedErr := c.Publish("balances", testweir.Event{Key: fmt.Sprint(n % 50), Value: filler})
	return cmp.Or(err, compactedErr)
}

// consume ends leases in every way, as members that keep changing.
func (c *churn) consume(n int) error {
	d, err := c.Poll("billing", fmt.Sprintf("wait=100ms&consumer=worker-%d", n/200))
	if err != nil || d.Receipt == "" {
		return err
	}
	switch first := d.Events[0]; n % 20 {
	case 0: // left to expire
	case 1:
		err = c.do(fmt.Sprintf(`POST /v1/groups/billing/nack {"receipt": %q}`, d.Receipt))
	case 2:
		err = c.do(fmt.Sprintf(`POST /v1/groups/billing/ack {"receipt": %q, "reject": [{"topic": "orders", "partition": %d, "offset": %d}]}`,
			d.Receipt, first.Partition, first.Offset))
	case 3, 4, 5, 6:
		err = c.Commit([]testweir.TopicEvent{{Topic: "invoices", Event: testweir.Event{Value: filler}}}, testweir.Ack{Group: "billing", Receipt: d.Receipt})
	default:
		err = c.Ack("billing", d.Receipt)
	}
	return unlessLate(err)
}

// unlessLate forgives a lease or a transaction that ran out on a busy machine.
func unlessLate(err error) error {
	if statusOf(err) == http.StatusConflict {
		return nil
	}
	return err
}

// transact commits, aborts, or leaves its transaction to time out.
func (c *churn) transact(n int) error {
	end, timeout := "commit", "1m"
	switch n % 8 {
	case 1, 5:
		end = "abort"
	case 7:
		end, timeout = "", "1s"
	}
	txn, err := c.Begin(testweir.TransactionSpec{Producer: fmt.Sprint("producer-", n), Timeout: timeout})
	if err == nil {
		err = txn.Publish("invoices", testweir.Event{ID: txn.ID, Value: filler})
	}
	if err != nil || end == "" {
		return unlessLate(err)
	}
	return c.do("POST /v1/transactions/" + txn.ID + "/" + end)
}

// stream leaves after its first event.
func (c *churn) stream(n int) error {
	if n == 0 {
		return c.do(`POST /v1/topics/orders/events {"value": "0"}`)
	}
	body, err := c.open(context.Background(), adminToken, "GET /v1/topics/orders/stream?start=earliest", "")
	if err != nil {
		return err
	}
	defer body.Close()
	for lines := bufio.NewScanner(body); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "data:") {
			return nil
		}
	}
	return errors.New("the stream ended with no event")
}

// hangUp resets connections in the middle of a header, a body and each kind of wait.
func (c *churn) hangUp(n int) error {
	const header = " HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer " + adminToken + "\r\n"
	for _, request := range []string{
		"POST /v1/topics/orders/events" + header,
		"POST /v1/topics/orders/events" + header + "Content-Length: 9000\r\n\r\n[{",
		"POST /v1/groups/idle/poll?topics=never&wait=5m" + header + "\r\n",
		fmt.Sprintf("GET /v1/topics/never-%d/stream%s\r\n", n, header),
		"GET /v1/topics/billing.dead/partitions/0/events?wait=5m&time=2100-01-01T00:00:00Z" + header + "\r\n",
		fmt.Sprintf("GET /nowhere/%d%s\r\n", n, header),
	} {
		conn, err := net.Dial("tcp", c.Process().Addr)
		if err != nil {
			return err
		}
		_ = conn.(*net.TCPConn).SetLinger(0)
		time.AfterFunc(100*time.Millisecond, func() { _ = conn.Close() })
		if _, err := io.WriteString(conn, request); err != nil && !errors.Is(err, net.ErrClosed) {
			return err
		}
	}
	return nil
}

// comeAndGo creates, uses and deletes a topic, a group and a token.
func (c *churn) comeAndGo(n int) error {
	name := fmt.Sprint("brief-", n)
	var token struct{ ID, Token string }
	if err := c.Call(http.MethodPost, "/v1/tokens", struct {
		Name    string   `json:"name"`
		Publish []string `json:"publish"`
	}{name, []string{name}}, &token); err != nil {
		return err
	}
	err := c.do("PUT /v1/topics/"+name+` {"partitions": 1}`,
		"PUT /v1/groups/"+name+` {"topics": ["`+name+`"], "filter": "value > 0", "skip_duplicates": "1m"}`)
	if err != nil {
		return err
	}
	reply, err := c.open(context.Background(), token.Token, "POST /v1/topics/"+name+"/events", `{"id": "a", "value": 1}`)
	if err != nil {
		return err
	}
	_ = reply.Close()
	return c.do("POST /v1/groups/"+name+"/poll?commit=auto", "DELETE /v1/groups/"+name, "DELETE /v1/topics/"+name, "DELETE /v1/tokens/"+token.ID)
}

// pay makes a transaction that alerts, and moves an account.
func (c *churn) pay(n int) error {
	_, err := c.bank.Exec(context.Background(), fmt.Sprintf(`
		INSERT INTO transactions (account_id, amount, currency) VALUES (%[1]d, 900, 'EUR');
		UPDATE accounts SET customer_id = 1 + customer_id %% 20 WHERE id = %[1]d`, 1+n%20))
	return err
}

// shortJobs starts and deletes a push group, an enricher and a rule.
func (c *churn) shortJobs(n int) error {
	name := fmt.Sprint("job-", n)
	return c.do(
		"PUT /v1/groups/"+name+` {"topics": ["invoices"], "start": "latest", "push": {"url": "`+c.hook+`"}}`,
		"PUT /v1/enrichers/"+name+` {"input": "payments", "output": "copies", "start": "latest", "joins": [{"name": "b", "topic": "balances", "key": "'1'"}]}`,
		"PUT /v1/alerts/"+name+` {"input": "payments", "output": "noise", "filter": "false", "customer": "key", "id": "id", "amount": "'1'", "currency": "'EUR'"}`,
		"PUT /v1/customers/1/thresholds/EUR?rule="+name+` {"amount": "1"}`,
		"DELETE /v1/alerts/"+name, "DELETE /v1/enrichers/"+name, "DELETE /v1/groups/"+name, "DELETE /v1/topics/alerts."+name+".thresholds",
	)
}

func (c *churn) operate(int) error {
	return c.do("GET /metrics", "GET /v1/topics", "GET /v1/groups", "GET /v1/audit", "GET /v1/backup",
		"GET /v1/customers/1/alerts?rule=large", "POST /v1/groups/billing/redrive")
}

// checkJobsKeptUp guards against a soak that passes because nothing ran.
func (c *churn) checkJobsKeptUp(t *testing.T) {
	t.Helper()
	alerts := func() int64 {
		var rule struct{ Alerts int64 }
		expect.NoError(t, c.Call(http.MethodGet, "/v1/alerts/large", nil, &rule))
		return rule.Alerts
	}
	alerted, pushed := alerts(), c.received.Load()
	for deadline := time.Now().Add(time.Minute); alerts() == alerted || c.received.Load() == pushed; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("alerts went from %d to %d, and pushes from %d to %d", alerted, alerts(), pushed, c.received.Load())
		}
		expect.NoError(t, cmp.Or(c.pay(0), c.do(`POST /v1/topics/invoices/events {"value": "0"}`)))
	}
	t.Logf("%d alerts, %d pushes", alerts(), c.received.Load())
}
