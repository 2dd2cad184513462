package testweir

import (
	"context"
	"errors"
	"net"
	"regexp"
)

// KafkaFlag has a server take Kafka clients on a free loopback port.
const KafkaFlag = "--kafka-listen=127.0.0.1:0"

var kafkaAnnouncement = regexp.MustCompile(`bootstrap\.servers=(\S+)\s`)

// KafkaAddr returns where a process that has KafkaFlag serves Kafka clients, or "".
func (p *Process) KafkaAddr() string {
	if p.await(&p.stdout, kafkaAnnouncement) != nil {
		return ""
	}
	return kafkaAnnouncement.FindStringSubmatch(p.Stdout())[1]
}

// DialKafka reaches the latest run whatever address a client asks for, as if restarts kept the port.
func (s *Server) DialKafka(ctx context.Context, network, _ string) (net.Conn, error) {
	if p := s.Process(); p != nil {
		return new(net.Dialer).DialContext(ctx, network, p.KafkaAddr())
	}
	return nil, &net.OpError{Op: "dial", Net: network, Err: errors.New("weir is down")}
}
