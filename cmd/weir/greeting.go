package main

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/eventweir/weir/internal/config"
)

// greeting tells a newcomer where Weir is and what to type first. It names the
// variable that should hold a token, and never the token.
func greeting(bound netip.AddrPort, cfg *config.Config) string {
	scheme, curl := "http", "curl"
	if cfg.TLSCert != "" {
		scheme = "https"
	}
	host := bound.Addr().Unmap()
	url := scheme + "://" + netip.AddrPortFrom(host, bound.Port()).String()
	var text strings.Builder
	if host.IsUnspecified() {
		url = fmt.Sprintf("%s://127.0.0.1:%d", scheme, bound.Port())
		fmt.Fprintf(&text, "Weir is listening on %s and on every other address of this machine\n\n", url)
	} else {
		fmt.Fprintf(&text, "Weir is listening on %s\n\n", url)
	}
	if cfg.TLSCert != "" {
		text.WriteString("  Use a host name that the certificate has. For a private CA, set CURL_CA_BUNDLE to its file.\n")
	}
	if cfg.Authentication() {
		curl += ` -H "Authorization: Bearer $WEIR_TOKEN"`
		if cfg.AdminToken != "" {
			text.WriteString("  Requests need a token. To begin, set WEIR_TOKEN to the administrator's.\n")
		} else {
			text.WriteString("  Requests need a token. To begin, set WEIR_TOKEN to a JWT from the OIDC issuer.\n")
		}
	}
	if cfg.TLSCert != "" || cfg.Authentication() {
		text.WriteString("\n")
	}
	if !cfg.AutoCreate {
		fmt.Fprintf(&text, "  Create:   %s -X PUT %s/v1/topics/hello -d '{}'\n", curl, url)
	}
	fmt.Fprintf(&text, "  Publish:  %s %s/v1/topics/hello/events -d '{\"value\": \"world\"}'\n", curl, url)
	fmt.Fprintf(&text, "  Consume:  %s -X POST '%s/v1/groups/demo/poll?topics=hello&commit=auto'\n", curl, url)
	if cfg.KafkaListen != "" {
		fmt.Fprintf(&text, "  Kafka:    bootstrap.servers=%s\n", cfg.KafkaBootstrap())
	}
	fmt.Fprintf(&text, "  Console:  %s/\n", url)
	fmt.Fprintf(&text, "  Explore:  %s/docs\n\n", url)
	return text.String()
}
