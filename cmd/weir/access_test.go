package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/eventweir/weir/internal/testweir"
)

const plantedAdminToken = "PLANTED-admin-0123456789"

// issueToken makes a token that may publish to one topic.
func issueToken(t *testing.T, s *testweir.Server, topic string) (secret string) {
	t.Helper()
	var issued struct{ Token string }
	check(t, s.Call(http.MethodPost, "/v1/tokens", struct {
		Name    string   `json:"name"`
		Publish []string `json:"publish"`
	}{"test", []string{topic}}, &issued))
	return issued.Token
}

func TestDataWithTokensIsNotServedWithoutAuthenticationByAccident(t *testing.T) {
	t.Parallel()
	s := testweir.Start(t, "--admin-token="+plantedAdminToken)
	s.SetToken(plantedAdminToken)
	secret := issueToken(t, s, "t")
	s.Kill()
	_, err := testweir.StartIn(t, s.Dir)
	wantError(t, err, "holds access tokens", "--admin-token", "--insecure")

	s, err = testweir.StartIn(t, s.Dir, "--admin-token=another-0123456789")
	check(t, err)
	s.SetToken(plantedAdminToken)
	wantError(t, s.Call(http.MethodGet, "/v1/topics", nil, nil), "401")
	s.SetToken(secret)
	_, err = s.Publish("t", testweir.Event{Value: "v"})
	check(t, err)
	s.Kill()

	s, err = testweir.StartIn(t, s.Dir, "--insecure")
	check(t, err)
	check(t, s.Call(http.MethodGet, "/v1/tokens", nil, nil))
}

// writeNumberedCertificate puts cert.pem and key.pem for 127.0.0.1 in dir, and adds it to roots.
func writeNumberedCertificate(t *testing.T, dir string, serial int64, roots *x509.CertPool) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(serial), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	template.Subject.CommonName, template.NotBefore = fmt.Sprint("test ", serial), time.Now().Add(-time.Hour)
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})
	roots.AppendCertsFromPEM(certPEM)
	check(t, os.WriteFile(filepath.Join(dir, "cert.pem"), certPEM, 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "key.pem"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
}

func TestTLSWorksAsTheGreetingSaysAndFollowsItsFiles(t *testing.T) {
	t.Parallel()
	dir, roots := t.TempDir(), x509.NewCertPool()
	flags := []string{"--tls-cert=cert.pem", "--tls-key=key.pem", "--admin-token=" + plantedAdminToken}
	_, err := testweir.StartIn(t, dir, flags...)
	wantError(t, err, "--tls-cert", "cert.pem", "no such file")
	writeNumberedCertificate(t, dir, 1, roots)
	s, err := testweir.StartIn(t, dir, flags...)
	check(t, err)
	p := s.Process()

	answer := followGreeting(t, p, "WEIR_TOKEN="+plantedAdminToken, "CURL_CA_BUNDLE="+filepath.Join(dir, "cert.pem"))
	if !strings.Contains(string(answer), "world") {
		t.Errorf("the last line answered %s", answer)
	}

	serial := func() int64 {
		conn, err := tls.Dial("tcp", p.Addr, &tls.Config{RootCAs: roots})
		check(t, err)
		defer conn.Close()
		return conn.ConnectionState().PeerCertificates[0].SerialNumber.Int64()
	}
	p.Signal(syscall.SIGHUP) // the files are unchanged, so only this can have them loaded
	check(t, p.AwaitLog("loaded the TLS certificate"))

	check(t, os.WriteFile(filepath.Join(dir, "key.pem"), []byte("half a k"), 0o600))
	p.Signal(syscall.SIGHUP)
	check(t, p.AwaitLog("the old one stays"))
	if got := serial(); got != 1 {
		t.Errorf("certificate %d is served", got)
	}
	writeNumberedCertificate(t, dir, 2, roots)
	waitFor(t, "the new certificate", func() bool { return serial() == 2 })
}

func TestWeirStartsBeforeItsIssuerAndThenAcceptsItsJWTs(t *testing.T) {
	t.Parallel()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	public, err := jose.JSONWebKey{Key: private.Public()}.MarshalJSON()
	check(t, err)
	var up atomic.Bool
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !up.Load() {
			panic(http.ErrAbortHandler)
		}
		fmt.Fprintf(w, `{"issuer": "http://%s", "jwks_uri": "http://%[1]s/keys", "keys": [%s]}`, r.Host, public)
	}))
	t.Cleanup(issuer.Close)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: private}, nil)
	check(t, err)
	signed, err := signer.Sign(fmt.Appendf(nil, `{"iss": %q, "aud": ["shop"], "sub": "checkout", "exp": %d, "can": {"publish": ["orders"]}}`,
		issuer.URL, time.Now().Add(time.Hour).Unix()))
	check(t, err)
	jwt, err := signed.CompactSerialize()
	check(t, err)

	s := testweir.Start(t, "--oidc-issuer="+issuer.URL, "--oidc-audience=shop", "--oidc-claim=can", "--log-level=debug")
	publish := func(topic string) error {
		_, err := s.Publish(topic, testweir.Event{Value: "v"})
		return err
	}
	wantError(t, publish("orders"), "401")
	s.SetToken(jwt)
	wantError(t, publish("orders"), "503", "OIDC issuer")
	up.Store(true)
	check(t, s.Process().AwaitLog("fetched the OIDC issuer's keys"))
	check(t, publish("orders"))
	wantError(t, publish("salaries"), "403")
	if strings.Contains(s.Process().Stderr(), jwt[len(jwt)-20:]) {
		t.Error("the log holds the JWT")
	}
}
