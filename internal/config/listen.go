package config

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

func address(field *string) value {
	return bind(field, "address", *field, func(s string) (string, error) {
		_, port, err := net.SplitHostPort(s)
		if err == nil {
			_, err = strconv.ParseUint(port, 10, 16)
		}
		if err != nil {
			return "", fmt.Errorf(`%q is not a host and a port from 0 to 65535, such as "127.0.0.1:8080" or "[::1]:8080"`, s)
		}
		return s, nil
	})
}

// checkExposure refuses an address that other machines could reach, unless the
// user has accepted that. It resolves no names: what a name means can change.
func checkExposure(listen string, insecure bool) error {
	host, port, err := net.SplitHostPort(listen)
	if err != nil {
		return err
	}
	ip, _ := netip.ParseAddr(host) // the zero Addr is not loopback
	if insecure || ip.IsLoopback() || strings.EqualFold(host, "localhost") {
		return nil
	}
	return fmt.Errorf("listen address %q is not loopback, and anyone who can reach Weir can read, publish and delete events; "+
		"use --listen 127.0.0.1:%s, or add --insecure if a firewall or an authenticating proxy guards that address", listen, port)
}
