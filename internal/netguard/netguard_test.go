package netguard

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
)

func allowing(prefixes ...string) (r Rule) {
	for _, p := range prefixes {
		r.Allow = append(r.Allow, netip.MustParsePrefix(p))
	}
	return r
}

func TestOnlyPublicAddressesPassByDefault(t *testing.T) {
	for kind, addrs := range map[string]string{
		"":                  "203.0.113.7 172.15.255.255 172.32.0.0 100.63.255.255 100.128.0.0 2001:db8::1 ::ffff:203.0.113.7 64:ff9b::203.0.113.7 2002:cb00:7107::1",
		"loopback":          "127.0.0.1 127.255.0.9 ::1 ::1%lo ::ffff:127.0.0.1 64:ff9b::127.0.0.1 2002:7f00:1::",
		"private":           "10.0.0.1 172.16.0.0 172.31.255.255 192.168.1.1 fc00::1 fd12::1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 2002:c0a8:101::1",
		"link-local":        "169.254.0.1 fe80::1 fe80::1%eth0 ::ffff:169.254.0.1",
		"unspecified":       "0.0.0.0 0.1.2.3 :: ::ffff:0.0.0.0",
		"multicast":         "224.0.0.1 239.255.255.255 ff02::1",
		"carrier-grade NAT": "100.64.0.0 100.127.255.255",
		"Teredo":            "2001::1",
		"reserved":          "255.255.255.255 198.18.0.1 192.0.0.8 ::127.0.0.1 ::ffff:0:10.0.0.1 64:ff9b:1::1 fec0::1",
	} {
		for addr := range strings.FieldsSeq(addrs) {
			err := Rule{}.Check(netip.MustParseAddr(addr))
			if (err == nil) != (kind == "") || err != nil && !strings.Contains(err.Error(), "("+kind+")") {
				t.Errorf("%s is %q, but got %v", addr, kind, err)
			}
		}
	}
	if allowing("0.0.0.0/0", "::/0").Check(netip.Addr{}) == nil {
		t.Error("the zero address passed")
	}
}

func TestAllowAdmitsWhatItListsInAnyForm(t *testing.T) {
	rule := allowing("10.1.0.0/16", "fe80::/64")
	for addr, want := range map[string]bool{
		"10.1.2.3": true, "::ffff:10.1.2.3": true, "64:ff9b::10.1.2.3": true, "fe80::1%eth0": true,
		"10.2.0.1": false, "127.0.0.1": false, "::1": false,
	} {
		if err := rule.Check(netip.MustParseAddr(addr)); (err == nil) != want {
			t.Errorf("%s: %v", addr, err)
		}
	}
}

func get(t *testing.T, rule Rule, url string) (status int, body string, err error) {
	t.Helper()
	client := NewClient(rule, 16)
	defer client.Close()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	reply, err := client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer reply.Body.Close()
	read, err := io.ReadAll(reply.Body)
	return reply.StatusCode, string(read), err
}

func TestTheAddressDialledIsCheckedWhateverItsName(t *testing.T) {
	var reached atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
	defer server.Close()
	for _, host := range []string{"127.0.0.1", "localhost", "[::ffff:127.0.0.1]"} {
		url := strings.Replace(server.URL, "127.0.0.1", "user:sesame@"+host, 1) + "/sesame?token=sesame"
		_, _, err := get(t, Rule{}, url)
		if err == nil || !strings.Contains(err.Error(), "--push-allow") || strings.Contains(err.Error(), "sesame") || reached.Load() {
			t.Errorf("%s: %v; reached: %t", host, err, reached.Load())
		}
	}
}

func TestAClientAuthenticatesStopsAtRedirectsAndBoundsReplies(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/who", func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		_, _ = io.WriteString(w, user+" "+password)
	})
	mux.HandleFunc("/moved", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/who")
		w.WriteHeader(http.StatusTemporaryRedirect)
	})
	mux.HandleFunc("/long", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 1000)) })
	server := httptest.NewServer(mux)
	defer server.Close()
	rule := allowing("127.0.0.1/32")

	if _, body, err := get(t, rule, strings.Replace(server.URL, "//", "//ann:a%40b@", 1)+"/who"); body != "ann a@b" {
		t.Errorf("authenticated as %q, %v", body, err)
	}
	if status, _, err := get(t, rule, server.URL+"/moved"); status != http.StatusTemporaryRedirect {
		t.Errorf("a redirect gave %d, %v", status, err)
	}
	_, body, err := get(t, rule, server.URL+"/long")
	if !errors.As(err, new(*http.MaxBytesError)) || len(body) != 16 {
		t.Errorf("read %d bytes, %v", len(body), err)
	}
}
