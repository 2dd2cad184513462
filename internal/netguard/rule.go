// Package netguard makes requests to URLs that users supply, without letting
// those reach this machine or its private network.
//
// The rule is applied to the address of each connection as it is dialled, so it
// holds whatever a name resolves to, now or later.
package netguard

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
)

// Rule admits public addresses, and those in Allow.
type Rule struct {
	Allow []netip.Prefix
}

type addressRange struct {
	kind   string
	prefix netip.Prefix
}

// internalRanges is searched in order.
var internalRanges = []addressRange{
	{"unspecified", netip.MustParsePrefix("0.0.0.0/8")},
	{"private", netip.MustParsePrefix("10.0.0.0/8")},
	{"carrier-grade NAT", netip.MustParsePrefix("100.64.0.0/10")},
	{"loopback", netip.MustParsePrefix("127.0.0.0/8")},
	{"link-local", netip.MustParsePrefix("169.254.0.0/16")},
	{"private", netip.MustParsePrefix("172.16.0.0/12")},
	{"reserved", netip.MustParsePrefix("192.0.0.0/24")},
	{"private", netip.MustParsePrefix("192.168.0.0/16")},
	{"reserved", netip.MustParsePrefix("198.18.0.0/15")},
	{"multicast", netip.MustParsePrefix("224.0.0.0/4")},
	{"reserved", netip.MustParsePrefix("240.0.0.0/4")},

	{"unspecified", netip.MustParsePrefix("::/128")},
	{"loopback", netip.MustParsePrefix("::1/128")},
	{"Teredo", netip.MustParsePrefix("2001::/32")},
	{"private", netip.MustParsePrefix("fc00::/7")},
	{"link-local", netip.MustParsePrefix("fe80::/10")},
	{"multicast", netip.MustParsePrefix("ff00::/8")},
	// The rest of what lies outside global unicast, 2000::/3.
	{"reserved", netip.MustParsePrefix("::/3")},
	{"reserved", netip.MustParsePrefix("4000::/2")},
	{"reserved", netip.MustParsePrefix("8000::/1")},
}

var (
	nat64     = netip.MustParsePrefix("64:ff9b::/96")
	sixToFour = netip.MustParsePrefix("2002::/16")
)

// Check returns why an address is refused and how to allow it, or nil.
func (r Rule) Check(addr netip.Addr) error {
	if !addr.IsValid() {
		return errors.New("the address is not an IP address")
	}
	addr = addr.WithZone("").Unmap() // no prefix contains an address in either form
	reached := destination(addr)
	i := slices.IndexFunc(internalRanges, func(r addressRange) bool { return r.prefix.Contains(reached) })
	if i < 0 || slices.ContainsFunc(r.Allow, func(p netip.Prefix) bool { return p.Contains(addr) || p.Contains(reached) }) {
		return nil
	}
	return fmt.Errorf("%s is not a public address (%s); to reach it, start Weir with --push-allow %s",
		addr, internalRanges[i].kind, netip.PrefixFrom(reached, reached.BitLen()))
}

// destination returns the IPv4 address that a gateway would translate addr to,
// and otherwise addr.
func destination(addr netip.Addr) netip.Addr {
	switch b := addr.As16(); {
	case nat64.Contains(addr):
		return netip.AddrFrom4([4]byte(b[12:]))
	case sixToFour.Contains(addr):
		return netip.AddrFrom4([4]byte(b[2:6]))
	}
	return addr
}

// CheckHost gives early notice of a name or address to which every connection
// would be refused. It makes none, and passes a name that does not resolve yet.
func (r Rule) CheckHost(ctx context.Context, host string) error {
	addrs, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	var first error
	for _, addr := range addrs {
		err := r.Check(addr)
		if err == nil {
			return nil
		}
		if first == nil {
			first = err
		}
	}
	return first
}
