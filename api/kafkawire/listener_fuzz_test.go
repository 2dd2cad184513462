package kafkawire

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
)

// failures is a log that keeps the last error, such as a panic that a connection survived.
type failures struct {
	slog.Handler
	last atomic.Pointer[string]
}

func (*failures) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelError }

func (f *failures) Handle(_ context.Context, r slog.Record) error {
	var text strings.Builder
	r.Attrs(func(a slog.Attr) bool { text.WriteString(a.String() + " "); return true })
	f.last.Store(new(text.String()))
	return nil
}

// populate gives every list an element and every string a name that exists, so that a seed goes deep.
func populate(v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Field(i).CanSet() {
				populate(v.Field(i))
			}
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		populate(v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		populate(v.Index(0))
	case reflect.String:
		v.SetString("orders")
	default:
	}
}

// FuzzListener sends a request and hangs up. Whatever it is, the server must
// finish with it, neither panic nor fail, and give back all its memory.
func FuzzListener(f *testing.F) {
	add := func(m kmsg.Request) { f.Add(frameOf(m, 1)[4:]) }
	for key, h := range handlerTable() {
		for version := h.minVersion; version <= h.maxVersion; version++ {
			m := kmsg.RequestForKey(key)
			populate(reflect.ValueOf(m).Elem())
			m.SetVersion(version)
			add(m)
		}
	}
	add(produceTo("orders", plainBatch("a")))
	add(patiently(fetchFrom("orders", 0), 1<<20))
	add(joinRequest("orders", "orders"))

	log := &failures{Handler: slog.DiscardHandler}
	server := start(f, func(o *Options) { o.Logger = slog.New(log) })
	f.Fuzz(func(t *testing.T, request []byte) {
		server.t = t
		defer func() { server.t = f }()
		_, _ = broker.EnsureTopic(t.Context(), server.engine, "orders", broker.DefaultTopicConfig()) // unless a limit has been reached
		w, frame := server.dial(), append(binary.BigEndian.AppendUint32(nil, uint32(len(request))), request...)
		_, _ = w.Write(frame)
		_ = w.Conn.(*net.TCPConn).CloseWrite()
		if _, err := io.Copy(io.Discard, w); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal("the server did not finish")
		}
		server.wantMemoryBack()
		if failure := log.last.Swap(nil); failure != nil {
			t.Fatal(*failure)
		}
	})
}

func FuzzConsumerProtocol(f *testing.F) {
	f.Add(joinRequest("billing", "orders", "refunds").Protocols[0].Metadata)
	f.Add(encodeAssignment([]groups.TopicPartition{{Topic: "orders", Partition: 1}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		topics, partitions := subscribedTopics(consumerProtocol, data), assignedPartitions(consumerProtocol, data)
		same(t, "the topics", subscribedTopics(consumerProtocol, joinRequest("", topics...).Protocols[0].Metadata), topics)
		same(t, "the partitions", assignedPartitions(consumerProtocol, encodeAssignment(partitions)), partitions)
	})
}
