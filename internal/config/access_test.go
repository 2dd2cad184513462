package config

import (
	"slices"
	"strings"
	"testing"

	"github.com/eventweir/weir/internal/access"
)

const goodToken = "0123456789abcdef"

func TestAuthenticationOpensOtherAddresses(t *testing.T) {
	c := given{flags: []string{"--listen=:8080", "--tls-cert=c.pem", "--tls-key=k.pem"}, env: []string{"WEIR_ADMIN_TOKEN=" + goodToken + "\r\n"}}.mustLoad(t)
	if c.AdminToken != goodToken || c.TLSCert != "c.pem" || c.TLSKey != "k.pem" {
		t.Errorf("got %+v", c)
	}
	c = given{file: "listen: :8080\noidc_issuer: https://login.example.com/\noidc_audience: shop"}.mustLoad(t)
	if want := (access.OIDC{Issuer: "https://login.example.com/", Audience: "shop", Claim: "weir"}); c.OIDC != want {
		t.Errorf("got %+v", c.OIDC)
	}
}

func TestOriginsAreSpeltAsBrowsersSendThem(t *testing.T) {
	c := given{file: "cors_origins: ['https://App.example.com:443/', 'http://localhost:3000', 'https://*.example.org']"}.mustLoad(t)
	if want := []string{"https://app.example.com", "http://localhost:3000", "https://*.example.org"}; !slices.Equal(c.CORSOrigins, want) {
		t.Errorf("got %q", c.CORSOrigins)
	}
}

func TestUnsafeAccessSettingsAreRefusedWithoutQuotingSecrets(t *testing.T) {
	for flag, want := range map[string]string{
		"--admin-token=hunter2":                          "openssl rand -hex 24",
		"--admin-token=hunter2hunter2hunter2":            "too easy to guess",
		"--admin-token=hunter2 and then some more":       "without spaces",
		"--admin-token= ":                                "too easy to guess",
		"-admin-token=hunter2":                           "did you mean --admin-token?",
		"--tls-cert=c.pem":                               "go together",
		"--oidc-issuer=https://login.example.com":        "--oidc-audience",
		"--oidc-issuer=http://login.example.com":         "loopback only",
		"--oidc-issuer=https://me:hunter2@example.com":   "no user",
		"--cors-origins=*":                               "set --admin-token",
		"--cors-origins=example.com":                     "origin 1 is not",
		"--cors-origins=https://example.com*":            "origin 1 is not",
		"--cors-origins=https://me:hunter2@example.com/": "origin 1 is not",
	} {
		if _, err := (given{flags: []string{flag}}).load(t); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v; want %s", flag, err, want)
		}
	}
}

func TestTheCommandsVariablesAreNotWarnedOf(t *testing.T) {
	if c := (given{env: []string{"WEIR_URL=x", "WEIR_TOKEN=x", "WEIR_CA_FILE=x"}}).mustLoad(t); len(c.Warnings) > 0 {
		t.Errorf("got %q", c.Warnings)
	}
}
