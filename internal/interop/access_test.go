package interop

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

// selfSigned writes a certificate for 127.0.0.1, and its key.
func selfSigned(t *testing.T) (certFile, keyFile string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "127.0.0.1"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	write := func(kind string, der []byte) string {
		file := filepath.Join(t.TempDir(), "file.pem")
		must(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return file
	}
	return write("CERTIFICATE", cert), write("PRIVATE KEY", private)
}

func trusting(t *testing.T, caFile string) *tls.Config {
	ca, err := os.ReadFile(caFile)
	must(t, err)
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(ca)
	return config
}

func TestTokensAndScopesHoldOverTLS(t *testing.T) {
	t.Parallel()
	const adminToken = "an-administrator-token-for-tests-0123456789"
	cert, key := selfSigned(t)
	w := start(t, "--tls-cert="+cert, "--tls-key="+key, "--admin-token="+adminToken)
	https := &http.Client{Transport: &http.Transport{TLSClientConfig: trusting(t, cert)}}
	call := func(t *testing.T, method, path, body string) (token string) {
		request, err := http.NewRequest(method, "https://"+w.Process().Addr+path, strings.NewReader(body))
		must(t, err)
		request.Header.Set("Authorization", "Bearer "+adminToken)
		response, err := https.Do(request)
		must(t, err)
		defer response.Body.Close()
		same(t, "the status of "+path, response.StatusCode, http.StatusCreated)
		var reply struct{ Token string }
		must(t, json.NewDecoder(response.Body).Decode(&reply))
		return reply.Token
	}
	to := target{Address: w.Address, CAFile: cert}
	to.Token = call(t, http.MethodPost, "/v1/tokens", `{"name": "shop", "publish": ["shop.*"], "consume": ["shop.*", "prices"], "groups": ["reader-of-*"]}`)
	call(t, http.MethodPut, "/v1/topics/prices", "{}")

	withEachClient(t, func(t *testing.T, c client) {
		s := sending{Topic: "shop." + c.name, Records: []record{{Value: new("sold")}}}
		call(t, http.MethodPut, "/v1/topics/"+s.Topic, "{}")
		must(t, c.produce(t, to, s))
		same(t, "read", valuesOf(c.read(t, to, s.Topic, 1)), []string{"sold"})

		refused := func(what string, err error, pattern string) {
			if err == nil || !regexp.MustCompile(pattern).MatchString(err.Error()) {
				t.Errorf("%s: got %v", what, err)
			}
		}
		stranger := to
		stranger.Token += "x"
		refused("a wrong token", c.produce(t, stranger, s), "the token is not valid")
		s.Topic = "prices"
		refused("a topic out of scope", c.produce(t, to, s), `(?i)authoriz|failed to deliver`)
	})
}
