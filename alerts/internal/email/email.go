// Package email sends one plain-text message over SMTP.
package email

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	netmail "net/mail"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/wneessen/go-mail"
)

// Timeout bounds one Send.
const Timeout = 30 * time.Second

const (
	maxAddressBytes = 254
	maxLineRunes    = 128
)

// Server is a mail server and the account to use there.
type Server struct {
	host           string
	port           int
	implicitTLS    bool
	startTLS       mail.TLSPolicy
	user, password string
}

// ParseServer reads smtp[s]://[user:password@]host[:port][?starttls=required|off].
// Its errors do not quote the URL.
func ParseServer(text string) (Server, error) {
	malformed := errors.New("it is not a mail server's URL; write smtp://[user:password@]host[:port] or smtps://…, with special characters percent-encoded")
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "smtp" && u.Scheme != "smtps" || u.Hostname() == "" || len(u.Path) > 1 || u.Fragment != "" {
		return Server{}, malformed
	}
	s := Server{host: u.Hostname(), implicitTLS: u.Scheme == "smtps", user: u.User.Username()}
	s.password, _ = u.User.Password()
	usualPort := "587"
	switch {
	case s.implicitTLS && u.RawQuery == "":
		s.startTLS, usualPort = mail.NoTLS, "465"
	case u.RawQuery == "":
		s.startTLS = mail.TLSOpportunistic
	case !s.implicitTLS && u.RawQuery == "starttls=required":
		s.startTLS = mail.TLSMandatory
	case !s.implicitTLS && u.RawQuery == "starttls=off":
		s.startTLS = mail.NoTLS
	default:
		return Server{}, errors.New("the only options are ?starttls=required and ?starttls=off, on smtp://")
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), usualPort), 10, 16)
	if s.port = int(port); err != nil || port == 0 {
		return Server{}, malformed
	}
	return s, nil
}

// Message is what to send. To, Name, Subject and Body may hold anything.
type Message struct {
	// ID, with the sender's domain, is the Message-ID.
	ID            string
	Date          time.Time
	From          *netmail.Address
	To, Name      string
	Subject, Body string
}

// Failure is why a message was not sent.
type Failure struct {
	Reason string
	// Permanent says that sending it again would end the same way.
	Permanent bool
}

// Send returns nil once the server has accepted the message. A failure to connect
// or to log in is never permanent, since it says nothing about the message.
func (s Server) Send(ctx context.Context, m Message) *Failure {
	message, err := m.compose()
	if err != nil {
		return &Failure{Reason: err.Error(), Permanent: true}
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	client, err := mail.NewClient(s.host, s.options(ctx)...)
	if err == nil {
		err = client.DialAndSendWithContext(ctx, message)
	}
	if err == nil || message.IsDelivered() { // whatever became of the goodbye
		return nil
	}
	reason := "SMTP: " + err.Error()
	if s.password != "" {
		reason = strings.ReplaceAll(reason, s.password, "REDACTED")
	}
	refusal, refused := errors.AsType[*mail.SendError](err)
	return &Failure{Reason: reason, Permanent: refused && refusal.Reason != mail.ErrConnCheck && refusal.ErrorCode() >= 500}
}

// options ties the connection to exchange: go-mail heeds a context only while it
// dials, and leaves the connection open if the greeting or the login fails.
func (s Server) options(exchange context.Context) []mail.Option {
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(exchange, func() { conn.Close() })
		if s.implicitTLS {
			return tls.Client(conn, &tls.Config{ServerName: s.host, MinVersion: tls.VersionTLS12}), nil
		}
		return conn, nil
	}
	options := []mail.Option{mail.WithTLSPolicy(s.startTLS), mail.WithPort(s.port), mail.WithTimeout(Timeout), mail.WithDialContextFunc(dial)}
	if s.user == "" {
		return options
	}
	// Discovery offers a readable password only after STARTTLS.
	auth := mail.SMTPAuthAutoDiscover
	if s.implicitTLS || s.host == "localhost" || s.host == "127.0.0.1" || s.host == "::1" {
		auth = mail.SMTPAuthPlain
	}
	return append(options, mail.WithSMTPAuth(auth), mail.WithUsername(s.user), mail.WithPassword(s.password))
}

func (m Message) compose() (*mail.Msg, error) {
	if m.To == "" {
		return nil, errors.New("the customer has no e-mail address")
	}
	to, err := netmail.ParseAddress(m.To)
	if err != nil || to.Address != strings.TrimSpace(m.To) || len(to.Address) > maxAddressBytes {
		return nil, fmt.Errorf("%.80q is not one plain e-mail address", m.To)
	}
	// Package net/mail leaves a backslash bare in an encoded name, which then does not parse.
	to.Name = asText(strings.ReplaceAll(m.Name, `\`, " "))
	message := mail.NewMsg(mail.WithNoDefaultUserAgent())
	message.FromMailAddress(m.From)
	message.ToMailAddress(to)
	message.SetMessageIDWithValue(Line(m.ID) + m.From.Address[strings.LastIndexByte(m.From.Address, '@'):])
	message.SetDateWithValue(m.Date)
	message.Subject(asText(m.Subject))
	message.SetGenHeader("Auto-Submitted", "auto-generated")
	message.SetBodyString(mail.TypeTextPlain, m.Body)
	return message, nil
}

// asText keeps a reader from taking part of a header for an RFC 2047 encoded word.
func asText(text string) string { return strings.ReplaceAll(Line(text), "=?", "= ?") }

// Line makes text one short line.
func Line(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	runes := []rune(strings.Join(words, " "))
	return string(runes[:min(len(runes), maxLineRunes)])
}
