package config

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// HostPort is an address that clients are told. A zero field is not set.
type HostPort struct {
	Host string
	Port int
}

// optionalAddress is address, or nothing.
func optionalAddress(field *string) value {
	return bind(field, "address", "", func(s string) (string, error) {
		if s == "" {
			return "", nil
		}
		return parseAddress(s)
	})
}

// advertised is a host, with or without a port.
func advertised(field *HostPort) value {
	return bind(field, "address", "", func(s string) (a HostPort, err error) {
		host, port, splitErr := net.SplitHostPort(s)
		if splitErr != nil {
			host = strings.Trim(s, "[]")
		} else {
			a.Port, err = strconv.Atoi(port)
		}
		ip, notIP := netip.ParseAddr(host)
		if s != "" && (host == "" || err != nil || splitErr == nil && (a.Port < 1 || a.Port > 65535) ||
			ip.IsUnspecified() || notIP != nil && strings.ContainsAny(host, ":/,@ ")) {
			return a, fmt.Errorf(`%q is not an address that clients can connect to, such as "weir.example.com" or "10.0.0.5:9092"`, s)
		}
		a.Host = host
		return a, nil
	})
}

// KafkaBootstrap is where a Kafka client first connects.
func (c *Config) KafkaBootstrap() string {
	host, port, _ := net.SplitHostPort(c.KafkaListen)
	if ip, _ := netip.ParseAddr(host); host == "" || ip.IsUnspecified() {
		host = "127.0.0.1"
	}
	if c.KafkaAdvertise.Port != 0 {
		port = strconv.Itoa(c.KafkaAdvertise.Port)
	}
	return net.JoinHostPort(cmp.Or(c.KafkaAdvertise.Host, host), port)
}
