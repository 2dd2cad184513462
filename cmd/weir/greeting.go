package main

import (
	"fmt"
	"net/netip"
	"strings"
)

// greeting tells a newcomer where Weir is and what to type first.
func greeting(bound netip.AddrPort, autoCreate bool) string {
	host := bound.Addr().Unmap()
	url := "http://" + netip.AddrPortFrom(host, bound.Port()).String()
	var text strings.Builder
	if host.IsUnspecified() {
		url = fmt.Sprintf("http://127.0.0.1:%d", bound.Port())
		fmt.Fprintf(&text, "Weir is listening on %s and on every other address of this machine\n\n", url)
	} else {
		fmt.Fprintf(&text, "Weir is listening on %s\n\n", url)
	}
	if !autoCreate {
		fmt.Fprintf(&text, "  Create:   curl -X PUT %s/v1/topics/hello -d '{}'\n", url)
	}
	fmt.Fprintf(&text, "  Publish:  curl %s/v1/topics/hello/events -d '{\"value\": \"world\"}'\n", url)
	fmt.Fprintf(&text, "  Consume:  curl -X POST '%s/v1/groups/demo/poll?topics=hello&commit=auto'\n", url)
	fmt.Fprintf(&text, "  Explore:  %s/docs\n\n", url)
	return text.String()
}
