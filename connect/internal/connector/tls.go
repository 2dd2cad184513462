package connector

import (
	"crypto/tls"
	"crypto/x509"

	"github.com/eventweir/weir/internal/supervise"
)

// TLS holds PEM text.
type TLS struct {
	// The authorities to trust in place of the system's.
	CA string `json:"ca,omitempty"`
	// A client certificate, and its key.
	Cert string `json:"cert,omitempty"`
	Key  string `json:"key,omitempty"`
}

// Redacted returns a copy that is fit to show.
func (t *TLS) Redacted() *TLS {
	if t == nil {
		return nil
	}
	return &TLS{CA: t.CA, Cert: t.Cert, Key: Hide(t.Key)}
}

// Config returns nil if t is. Path is that of t's field.
func (t *TLS) Config(path string) (*tls.Config, error) {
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
