package peer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
)

// Listen opens the listener for other gateways, and returns the URL at which they
// reach it. Address and advertise may be empty, and advertise may lack a port.
//
// What is not given is the address from which this machine reaches a Kafka broker:
// the gateways of one cluster are on its network, wherever their clients are.
func Listen(ctx context.Context, address, advertise string, brokers []string) (_ net.Listener, url string, err error) {
	if address == "" && advertise != "" {
		_, port := splitOptionalPort(advertise)
		address = net.JoinHostPort("", cmp.Or(port, "0"))
	}
	host, port := splitOptionalPort(cmp.Or(advertise, address))
	if host == "" || net.ParseIP(host).IsUnspecified() {
		if host, err = addressTowards(ctx, brokers); err != nil {
			return nil, "", err
		}
	}
	listener, err := net.Listen("tcp", cmp.Or(address, net.JoinHostPort(host, "0")))
	if err != nil {
		return nil, "", err
	}
	if advertise == "" || port == "" {
		port = strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	}
	return listener, "https://" + net.JoinHostPort(host, port), nil
}

func splitOptionalPort(address string) (host, port string) {
	if host, port, err := net.SplitHostPort(address); err == nil {
		return host, port
	}
	return address, ""
}

// addressTowards asks the routing table. Connecting a UDP socket sends nothing.
func addressTowards(ctx context.Context, brokers []string) (string, error) {
	var failures []error
	for _, broker := range brokers {
		conn, err := new(net.Dialer).DialContext(ctx, "udp", broker)
		if err == nil {
			defer conn.Close()
			return conn.LocalAddr().(*net.UDPAddr).IP.String(), nil
		}
		failures = append(failures, err)
	}
	return "", fmt.Errorf("there is no route to any Kafka broker: %w", errors.Join(failures...))
}
