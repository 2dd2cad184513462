package testkafka

import (
	"net"
	"sync"
	"testing"
)

// killFake removes a broker. The others take its work over at once, and lose nothing.
func (c *Cluster) killFake(t testing.TB, node int32) (restart func()) {
	t.Helper()
	_, portText, _ := net.SplitHostPort(c.Brokers[node])
	port, _ := net.LookupPort("tcp", portText)
	if err := c.Fake.RemoveNode(node); err != nil {
		t.Fatalf("kill broker %d: %v", node, err)
	}
	return sync.OnceFunc(func() {
		_, _, err := c.Fake.AddNode(node, port)
		if err != nil { // its port may have been taken meanwhile
			_, _, err = c.Fake.AddNode(node, 0)
		}
		if err != nil {
			t.Errorf("start broker %d: %v", node, err)
		}
	})
}

// mortalListener takes its connections with it when it closes, as a process does.
type mortalListener struct {
	net.Listener
	conns sync.Map
}

func listenMortally(network, address string) (net.Listener, error) {
	l, err := net.Listen(network, address)
	return &mortalListener{Listener: l}, err
}

func (l *mortalListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		l.conns.Store(conn, nil)
	}
	return conn, err
}

func (l *mortalListener) Close() error {
	err := l.Listener.Close()
	for conn := range l.conns.Range {
		_ = conn.(net.Conn).Close() // it may be closed already
	}
	return err
}
