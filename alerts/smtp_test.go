package alerts

import (
	"bytes"
	"crypto/tls"
	"encoding/base64"
	"net"
	"net/mail"
	"net/textproto"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// listen serves each connection to a loopback port, and returns the address.
func listen(t *testing.T, serve func(net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return listener.Addr().String()
}

// mailServer knows the user "bank" by the password "hunter2". It refuses gone@
// for good and full@ for now, and never answers for silent@.
type mailServer struct {
	address  string
	messages chan *mail.Message
	// demandTLS, if set, offers STARTTLS and refuses a login without it.
	demandTLS atomic.Pointer[tls.Config]

	mu         sync.Mutex
	recipients []string
}

func newMailServer(t *testing.T) *mailServer {
	s := &mailServer{messages: make(chan *mail.Message, 100)}
	s.address = listen(t, s.serve)
	return s
}

func (s *mailServer) serve(socket net.Conn) {
	conn := textproto.NewConn(socket)
	for reply := "220 ready"; reply == "" || conn.PrintfLine("%s", reply) == nil; {
		line, err := conn.ReadLine()
		if err != nil {
			return
		}
		_, encrypted := socket.(*tls.Conn)
		mustUpgrade := s.demandTLS.Load() != nil && !encrypted
		switch verb, rest, _ := strings.Cut(line, " "); verb {
		case "EHLO":
			if reply = "250-hello\r\n250 AUTH PLAIN"; mustUpgrade {
				reply = "250-hello\r\n250-STARTTLS\r\n250 AUTH PLAIN"
			}
		case "STARTTLS":
			_ = conn.PrintfLine("220 go on") // the next read fails too
			socket = tls.Server(socket, s.demandTLS.Load())
			conn, reply = textproto.NewConn(socket), ""
		case "AUTH":
			reply = "235 welcome"
			if given, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(rest, "PLAIN ")); string(given) != "\x00bank\x00hunter2" {
				reply = "535 wrong: " + strings.ReplaceAll(string(given), "\x00", " ")
			} else if mustUpgrade {
				reply = "530 encrypt first"
			}
		case "RCPT":
			reply = s.admit(strings.Trim(strings.TrimPrefix(rest, "TO:"), "<>"))
		case "DATA":
			reply = s.receive(conn)
		case "QUIT":
			return // with no goodbye, which must not cause a repeat
		default:
			reply = "250 ok"
		}
	}
}

func (s *mailServer) admit(recipient string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recipients = append(s.recipients, recipient)
	switch user, _, _ := strings.Cut(recipient, "@"); user {
	case "gone":
		return "550 no such mailbox"
	case "full":
		return "452 mailbox full"
	case "silent":
		return ""
	default:
		return "250 ok"
	}
}

func (s *mailServer) receive(conn *textproto.Conn) string {
	_ = conn.PrintfLine("354 go on") // the read fails too
	data, _ := conn.ReadDotBytes()
	message, err := mail.ReadMessage(bytes.NewReader(data))
	if err != nil {
		return "554 " + err.Error()
	}
	s.messages <- message
	return "250 queued"
}

func (s *mailServer) attempts(recipient string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(s.recipients), func(r string) bool { return r != recipient }))
}
