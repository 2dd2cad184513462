package testweir

import (
	"context"
	"net"
	"regexp"
	"time"
)

// KafkaFlag has a server take Kafka clients on a free loopback port.
const KafkaFlag = "--kafka-listen=127.0.0.1:0"

var kafkaAnnouncement = regexp.MustCompile(`bootstrap\.servers=(\S+)\s`)

// KafkaAddr returns where a process that has KafkaFlag serves Kafka clients, or "".
func (p *Process) KafkaAddr() string {
	if p == nil || p.await(&p.stdout, kafkaAnnouncement) != nil {
		return ""
	}
	return kafkaAnnouncement.FindStringSubmatch(p.Stdout())[1]
}

// DialCurrent connects to wherever a server now listens, and waits while that is "".
// As a Kafka client's dialer, it makes restarts look as if they kept the port.
func DialCurrent(ctx context.Context, address func() string, dial func(ctx context.Context, network, address string) (net.Conn, error)) (net.Conn, error) {
	for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		if current := address(); current != "" {
			return dial(ctx, "tcp", current)
		}
	}
	return nil, ctx.Err()
}

// DialKafka is DialCurrent for a server that has KafkaFlag.
func (s *Server) DialKafka(ctx context.Context, _, _ string) (net.Conn, error) {
	return DialCurrent(ctx, func() string { return s.Process().KafkaAddr() }, new(net.Dialer).DialContext)
}
