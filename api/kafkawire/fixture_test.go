package kafkawire

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/broker/local"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/access"
	"github.com/eventweir/weir/internal/expect"
)

const (
	patience   = 30 * time.Second
	adminToken = "an-administrator-token-for-tests-0123456789"
)

// fixture is a listener on a local engine.
type fixture struct {
	t       testing.TB
	dir     string
	address string
	token   string
	changes []func(*Options)

	engine    *local.Engine
	groups    *groups.Coordinator
	authority *access.Authority
	server    *Server
	served    chan error
}

// start serves without authentication, and creates topics on demand.
func start(t testing.TB, changes ...func(*Options)) *fixture { return startWith(t, "", changes) }

// startSecured serves with authentication.
func startSecured(t testing.TB, changes ...func(*Options)) *fixture {
	return startWith(t, adminToken, changes)
}

func startWith(t testing.TB, token string, changes []func(*Options)) *fixture {
	f := &fixture{t: t, dir: t.TempDir(), token: token, changes: changes}
	f.open()
	t.Cleanup(f.close)
	return f
}

func (f *fixture) must(err error) { f.t.Helper(); expect.NoError(f.t, err) }

func (f *fixture) open() {
	ctx := context.Background()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	f.must(err)
	f.address = listener.Addr().String()
	f.engine, err = local.Open(local.Options{Dir: f.dir, JournalFileBytes: 256 << 10})
	f.must(err)
	f.authority, err = access.Open(ctx, f.engine, access.Options{AdminToken: f.token})
	f.must(err)
	f.groups, err = groups.Open(ctx, f.engine, groups.Options{})
	f.must(err)
	opts := Options{Engine: f.engine, Raw: f.engine, Groups: f.groups, Access: f.authority, AutoCreate: true}
	for _, change := range f.changes {
		change(&opts)
	}
	f.server, err = Open(ctx, opts)
	f.must(err)
	f.served = make(chan error, 1)
	go func() { f.served <- f.server.Serve(listener) }()
}

func (f *fixture) close() {
	if f.served == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	f.must(f.server.Shutdown(ctx))
	f.must(<-f.served)
	f.served = nil
	f.groups.Close()
	f.authority.Close()
	f.must(f.engine.Close())
}

// restart stops everything, and starts it again on the same data. The port is a new
// one, since any other socket may take the old meanwhile.
func (f *fixture) restart() {
	f.close()
	f.open()
}

func (f *fixture) createTopic(name string, partitions int32) broker.Topic {
	config := broker.DefaultTopicConfig()
	config.Partitions = partitions
	topic, err := f.engine.CreateTopic(context.Background(), name, config)
	f.must(err)
	return topic
}

// issue returns the id and the secret of a new token.
func (f *fixture) issue(token access.Token) (id, secret string) {
	token.Name = "test"
	issued, secret, err := f.authority.Tokens.Issue(context.Background(), token)
	f.must(err)
	return issued.ID, secret
}

// client returns a franz-go client.
func (f *fixture) client(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append([]kgo.Opt{kgo.SeedBrokers(f.address)}, opts...)...)
	f.must(err)
	f.t.Cleanup(client.Close)
	return client
}

// wire is a connection on which a test sends exactly what it likes.
type wire struct {
	net.Conn
	f              *fixture
	sent, received int32
}

func (f *fixture) dial() *wire {
	conn, err := net.Dial("tcp", f.address)
	f.must(err)
	f.t.Cleanup(func() { _ = conn.Close() })
	f.must(conn.SetDeadline(time.Now().Add(patience)))
	return &wire{Conn: conn, f: f}
}

// dialAs returns a connection that has authenticated.
func (f *fixture) dialAs(token string) *wire {
	f.t.Helper()
	w := f.dial()
	wantCode(f.t, "SaslAuthenticate", w.authenticate(token).ErrorCode, nil)
	return w
}

func (w *wire) authenticate(token string) *kmsg.SASLAuthenticateResponse {
	ask[*kmsg.SASLHandshakeResponse](w, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"})
	return ask[*kmsg.SASLAuthenticateResponse](w, &kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte("\x00user\x00" + token)})
}

func frameOf(message kmsg.Request, correlationID int32) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, message, correlationID)
}

// send writes a request in the version that it names.
func (w *wire) send(message kmsg.Request) {
	w.f.t.Helper()
	w.sent++
	_, err := w.Write(frameOf(message, w.sent))
	w.f.must(err)
}

func (w *wire) readFrame() []byte {
	w.f.t.Helper()
	var size uint32
	w.f.must(binary.Read(w, binary.BigEndian, &size))
	frame := make([]byte, size)
	_, err := io.ReadFull(w, frame)
	w.f.must(err)
	return frame
}

// receive reads the response to a request that was sent, and checks that it comes in order.
func receive[R kmsg.Response](w *wire, to kmsg.Request) R {
	w.f.t.Helper()
	frame, response := w.readFrame(), to.ResponseKind()
	id, body := int32(binary.BigEndian.Uint32(frame)), frame[4:]
	if id <= w.received || id > w.sent {
		w.f.t.Fatalf("the response to request %d followed that to %d", id, w.received)
	}
	if w.received = id; response.IsFlexible() && to.Key() != kmsg.ApiVersions.Int16() {
		body = body[1:]
	}
	w.f.must(response.ReadFrom(body))
	return response.(R)
}

func ask[R kmsg.Response](w *wire, message kmsg.Request) R {
	w.f.t.Helper()
	w.send(message)
	return receive[R](w, message)
}

// wantClosed checks that the server hangs up with nothing more to say.
func (w *wire) wantClosed() {
	w.f.t.Helper()
	n, err := w.Read(make([]byte, 1))
	if timeout, ok := err.(net.Error); n > 0 || ok && timeout.Timeout() { //nolint:errorlint // Read does not wrap
		w.f.t.Fatalf("the connection is open: read %d bytes, %v", n, err)
	}
}

// wantCode checks an error code. A nil want is success.
func wantCode(t testing.TB, what string, got int16, want *kerr.Error) {
	t.Helper()
	if kerr.TypedErrorForCode(got) != want {
		t.Fatalf("%s: got %v, want %v", what, kerr.ErrorForCode(got), want)
	}
}

// eventually waits for a condition.
func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}
