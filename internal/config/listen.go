package config

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

func address(field *string) value { return bind(field, "address", *field, parseAddress) }

func parseAddress(s string) (string, error) {
	if !isHostAndPort(s, 0) {
		return "", fmt.Errorf(`%q is not a host and a port from 0 to 65535, such as "127.0.0.1:8080" or "[::1]:8080"`, s)
	}
	return s, nil
}

func isHostAndPort(s string, leastPort uint64) bool {
	host, port, err := net.SplitHostPort(s)
	number, portErr := strconv.ParseUint(port, 10, 16)
	return err == nil && portErr == nil && number >= leastPort && !strings.ContainsAny(host, "/@ ")
}

// Loopback reports whether only this machine can reach Weir. It resolves no
// names: what a name means can change.
func (c *Config) Loopback() bool {
	return isLoopback(c.Listen) && (c.KafkaListen == "" || isLoopback(c.KafkaListen))
}

func isLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	ip, _ := netip.ParseAddr(host) // the zero Addr is not loopback
	return ip.IsLoopback() || strings.EqualFold(host, "localhost")
}
