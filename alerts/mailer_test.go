package alerts

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"mime/quotedprintable"
	"net"
	"net/http/httptest"
	"net/mail"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/eventweir/weir/alerts/internal/email"
)

func mailedThrough(server *mailServer, password string) Definition {
	d := plain()
	d.Email = &Email{SMTP: "smtp://bank:" + password + "@" + server.address, From: "MyBank <alerts@bank.test>", To: "value.to", Name: "value.name"}
	return d
}

// addressed is a high payment whose customer is numbered like it.
func addressed(id int, to, name string) string {
	return fmt.Sprintf(`{"customer":%[1]d,"id":%[1]d,"amount":"-900.00","currency":"EUR","to":%[2]q,"name":%[3]q}`, id, to, name)
}

func TestOnlyTheRulesNewAlertsAreMailedUnderStableIDs(t *testing.T) {
	f, server, elsewhere := newFixture(t), newMailServer(t), newMailServer(t)
	f.put("other", mailedThrough(elsewhere, "hunter2"))
	f.put(name, plain())
	f.feed(addressed(1, "old@example.test", "Old"))
	f.put(name, mailedThrough(server, "hunter2"))
	f.feed(addressed(2, "ada@example.test", "Ada"))
	f.drain(inputGroup("other"))
	f.drain(emailGroup(name))
	f.rewind(emailGroup(name))
	if len(server.messages) != 2 {
		t.Fatalf("%d messages, want one and its repeat", len(server.messages))
	}
	for range 2 {
		m := <-server.messages
		for header, want := range map[string]string{
			"Message-ID": "<" + alertID(name, "2") + "@bank.test>", "Subject": "Transaction alert: -900.00 EUR",
			"To": `"Ada" <ada@example.test>`, "From": `"MyBank" <alerts@bank.test>`,
		} {
			if got := m.Header.Get(header); got != want {
				t.Errorf("%s is %q, want %q", header, got, want)
			}
		}
	}
}

func TestCustomersTextStaysText(t *testing.T) {
	f, server := newFixture(t), newMailServer(t)
	f.put(name, mailedThrough(server, "hunter2"))
	for i, c := range []struct{ name, want string }{
		{"Zoë O'Brien", "Zoë O'Brien"},
		{`Ada" <eve@example.test>, "`, `Ada" <eve@example.test>, "`},
		{`Zoë" <eve@example.test>, "`, `Zoë" <eve@example.test>, "`},
		{`Zoë \ Smith`, `Zoë \ Smith`},
		{"Ada\r\nBcc: eve@example.test\r\n.\r\n", "Ada Bcc: eve@example.test ."},
		{"<b>{{.}}</b> %s", "<b>{{.}}</b> %s"},
		{strings.Repeat("é", 5000), strings.Repeat("é", 128)},
	} {
		f.feed(addressed(i, "ada@example.test", c.name))
		f.await("the message", func() bool { return len(server.messages) > 0 })
		m := <-server.messages
		to, err := m.Header.AddressList("To")
		if err != nil || len(to) != 1 || to[0].Name != strings.ReplaceAll(c.want, `\ `, "") || to[0].Address != "ada@example.test" || m.Header.Get("Bcc") != "" {
			t.Errorf("%.40q: the header is %v (%v)", c.name, m.Header, err)
		}
		text, _ := io.ReadAll(quotedprintable.NewReader(m.Body))
		if !strings.HasPrefix(string(text), "Dear "+c.want+",\n") || !strings.HasPrefix(m.Header.Get("Content-Type"), "text/plain") {
			t.Errorf("%.40q: the body is %q", c.name, text)
		}
	}
	if server.attempts("eve@example.test") > 0 {
		t.Error("a name became a recipient")
	}
}

func TestAFailingAddressDelaysNobodyAndEndsInADeadLetter(t *testing.T) {
	f, server := newFixture(t), newMailServer(t)
	f.onePartition()
	f.put(name, mailedThrough(server, "hunter2"))
	for i, to := range []string{
		"silent@example.test", "full@example.test", "gone@example.test", "", "a@example.test, b@example.test", "a@example.test\r\nDATA", "ada@example.test",
	} {
		f.publish(addressed(i, to, ""))
	}
	dead := func() string { return strings.Join(f.deadReasons(emailGroup(name)), "\n") }
	f.await("the good address", func() bool { return len(server.messages) == 1 })
	f.await("the permanent failures", func() bool { return len(f.deadReasons(emailGroup(name))) == 4 })
	for reason, want := range map[string]int{"no such mailbox": 1, "has no e-mail address": 1, "not one plain e-mail address": 2} {
		if strings.Count(dead(), reason) != want {
			t.Errorf("want %d of %q in:\n%s", want, reason, dead())
		}
	}
	f.tune(emailGroup(name), impatient)
	f.await("the full mailbox's dead letter", func() bool { return strings.Contains(dead(), "mailbox full") })
	if gone, full := server.attempts("gone@example.test"), server.attempts("full@example.test"); gone != 1 || full < 3 {
		t.Errorf("%d attempts after a 550, and %d after a 452", gone, full)
	}

	f.check(f.Restart(t.Context(), name, nil))
	f.await("the unanswered message to be sent again", func() bool { return server.attempts("silent@example.test") >= 2 })
}

func TestMailWaitsOutAWrongPassword(t *testing.T) {
	f, server := newFixture(t), newMailServer(t)
	f.put(name, mailedThrough(server, "swordfish"))
	f.feed(addressed(1, "ada@example.test", "Ada"))
	f.await("a failure that hides the password", func() bool {
		d, err := f.groups.Describe(t.Context(), emailGroup(name))
		return err == nil && len(d.Blocked) > 0 && strings.Contains(d.Blocked[0].Detail, "wrong:  bank REDACTED")
	})
	f.awaitWarning("bank REDACTED")
	f.reboot()
	f.put(name, mailedThrough(server, "hunter2"))
	f.await("the message", func() bool { return len(server.messages) == 1 })
}

// The system's roots are read once, so this must be the only test that uses TLS.
func TestMailIsEncryptedAsTheURLSays(t *testing.T) {
	issuer := httptest.NewTLSServer(nil)
	issuer.Close()
	roots := filepath.Join(t.TempDir(), "roots.pem")
	if err := os.WriteFile(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("SSL_CERT_FILE", roots)

	plain, upgrading := newMailServer(t), newMailServer(t)
	config := &tls.Config{Certificates: issuer.TLS.Certificates}
	upgrading.demandTLS.Store(config)
	implicit := listen(t, func(conn net.Conn) { upgrading.serve(tls.Server(conn, config)) })
	for url, want := range map[string]string{
		"smtps://bank:hunter2@" + implicit:                            "",
		"smtp://bank:hunter2@" + upgrading.address:                    "",
		"smtp://bank:hunter2@" + upgrading.address + "?starttls=off":  "530",
		"smtp://bank:hunter2@" + plain.address + "?starttls=required": "STARTTLS",
	} {
		server, err := email.ParseServer(url)
		if err != nil {
			t.Fatal(err)
		}
		failure := server.Send(t.Context(), email.Message{ID: "1", From: &mail.Address{Address: "alerts@bank.test"}, To: "ada@example.test"})
		if (failure == nil) != (want == "") || failure != nil && (failure.Permanent || !strings.Contains(failure.Reason, want)) {
			t.Errorf("%s: got %+v, want %q", url, failure, want)
		}
	}
}
