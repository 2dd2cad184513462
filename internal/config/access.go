package config

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
)

// Authentication reports whether callers need a token.
func (c *Config) Authentication() bool { return c.AdminToken != "" || c.OIDC.Issuer != "" }

// checkAccess refuses half of a pair of settings, and whatever would let
// strangers in, unless the user has accepted that.
func (c *Config) checkAccess() error {
	switch {
	case (c.TLSCert == "") != (c.TLSKey == ""):
		return errors.New("--tls-cert and --tls-key go together; give both, or neither")
	case strings.Contains(c.TLSCert+c.TLSKey, "-----BEGIN"): // or the failure to open it would quote a key
		return errors.New("--tls-cert and --tls-key take the names of files, not their content")
	case (c.OIDC.Issuer == "") != (c.OIDC.Audience == ""):
		return errors.New("--oidc-issuer and --oidc-audience go together, since a JWT meant for another service must not open Weir; give both, or neither")
	case c.Authentication() || c.Insecure:
		return nil
	case !isLoopback(c.Listen):
		return errOpenToAll("listen", c.Listen)
	case c.KafkaListen != "" && !isLoopback(c.KafkaListen):
		return errOpenToAll("kafka-listen", c.KafkaListen)
	case slices.Contains(c.CORSOrigins, "*"):
		return errors.New(`--cors-origins "*" would let any web page read, publish and delete events; set --admin-token, or name the origins`)
	}
	return nil
}

func errOpenToAll(flag, address string) error {
	_, port, _ := net.SplitHostPort(address)
	return fmt.Errorf("%[1]s address %[2]q is not loopback, and anyone who can reach Weir can read, publish and delete events; "+
		"set --admin-token, use --%[1]s 127.0.0.1:%[3]s, or add --insecure if a firewall or an authenticating proxy guards that address", flag, address, port)
}

// checked is optional text that may come from a file, line end and all.
func checked(field *string, kind string, check func(string) error) value {
	return bind(field, kind, "", func(s string) (string, error) {
		if s == "" {
			return "", nil
		}
		s = strings.TrimSpace(strings.TrimPrefix(s, "\ufeff"))
		return s, check(s)
	})
}

// origins is "*", or origins as browsers send them, separated by commas or spaces.
func origins(field *[]string) value {
	return bind(field, originsKind, "", func(s string) (list []string, _ error) {
		for i, item := range words(s) {
			origin := strings.ToLower(strings.TrimSuffix(item, "/"))
			if origin != "*" {
				u, err := url.Parse(origin)
				if err != nil || u.Host == "" || origin != u.Scheme+"://"+u.Host || strings.Contains(strings.TrimPrefix(u.Host, "*."), "*") {
					return nil, fmt.Errorf(`origin %d is not a scheme and a host, such as "https://app.example.com", "https://*.example.com" or "http://localhost:3000"`, i+1)
				}
				if u.Scheme == "https" && u.Port() == "443" || u.Scheme == "http" && u.Port() == "80" { // which browsers leave out
					origin = strings.TrimSuffix(origin, ":"+u.Port())
				}
			}
			list = append(list, origin)
		}
		return list, nil
	})
}
