package mirror

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/url"
	"strconv"
	"strings"
	"unicode"

	"github.com/eventweir/weir/connect/internal/connector"
	"github.com/eventweir/weir/internal/netguard"
	"github.com/eventweir/weir/internal/site"
	"github.com/eventweir/weir/internal/supervise"
)

// Remote is the far end of a mirror. It has one of Weir and Kafka.
type Remote struct {
	// The URL of another Weir.
	Weir  string `json:"weir,omitempty" example:"https://primary.example.com"`
	Token string `json:"token,omitempty"`
	// For Weir, it adjusts the TLS of an https URL.
	TLS *TLS `json:"tls,omitzero" validate:"optional"`
}

// TLS holds PEM text.
type TLS struct {
	// The authorities to trust in place of the system's.
	CA string `json:"ca,omitempty"`
	// A client certificate, and its key.
	Cert string `json:"cert,omitempty"`
	Key  string `json:"key,omitempty"`
}

func (r *Remote) redacted() *Remote {
	if r == nil {
		return nil
	}
	shown := *r
	shown.Token = connector.Hide(r.Token)
	if r.TLS != nil {
		shown.TLS = &TLS{CA: r.TLS.CA, Cert: r.TLS.Cert, Key: connector.Hide(r.TLS.Key)}
	}
	return &shown
}

func (r *Remote) validate(field string) error {
	if _, err := r.TLS.config(field + ".tls"); err != nil {
		return err
	}
	return r.validateWeir(field)
}

// validateWeir quotes neither the URL nor the token, since a secret may be in either.
func (r *Remote) validateWeir(field string) error {
	u, err := url.Parse(r.Weir)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" || u.Port() != "" && !isPort(u.Port()):
		return supervise.Invalid(field+".weir", "write a URL such as http://10.0.0.5:8080 or https://weir.example.com")
	case strings.ContainsAny(r.Weir, "@?#"):
		return supervise.Invalid(field+".weir", `the URL must have no user, password, query or fragment; a token goes in "token"`)
	case r.TLS != nil && u.Scheme != "https":
		return supervise.Invalid(field+".tls", "the URL is not https, so this would protect nothing")
	case strings.ContainsFunc(r.Token, func(c rune) bool { return unicode.IsControl(c) || unicode.IsSpace(c) }):
		return supervise.Invalid(field+".token", `it holds a space or a line break; give the token alone, without "Bearer"`)
	}
	return nil
}

func isPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && port > 0
}

func (t *TLS) config(path string) (*tls.Config, error) {
	if t == nil {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if t.CA != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(t.CA)) {
			return nil, supervise.Invalid(path+".ca", "it holds no certificate; give the PEM text, not the name of a file")
		}
	}
	if t.Cert != "" || t.Key != "" {
		pair, err := tls.X509KeyPair([]byte(t.Cert), []byte(t.Key))
		if err != nil {
			return nil, supervise.Invalid(path+".cert", `give "cert" and "key" as PEM text, not the names of files: %v`, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// checkAddresses gives early notice of what the guard will refuse at each dial.
func (r *Remote) checkAddresses(ctx context.Context, guard netguard.Rule, field string) error {
	if u, _ := url.Parse(r.Weir); r.Weir != "" {
		if err := guard.CheckHost(ctx, u.Hostname()); err != nil {
			return supervise.Invalid(field+".weir", "%v", err)
		}
	}
	return nil
}

// open makes no connection yet.
func (r *Remote) open(guard netguard.Rule) (site.Site, error) {
	config, err := r.TLS.config("tls")
	if err != nil {
		return nil, err
	}
	return newWeir(r.Weir, r.Token, netguard.NewTLSClient(guard, config, maxReplyBytes)), nil
}
