package kafkawire

import (
	"bytes"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eventweir/weir/internal/access"
)

type saslState uint8

const (
	saslNotBegun        saslState = iota
	saslAwaitsToken               // in a SaslAuthenticate
	saslAwaitsBareToken           // in a frame of its own, after a handshake of version 0
	saslDone
)

const mechanismPlain = "PLAIN"

func (r *request) saslHandshake(m *kmsg.SASLHandshakeRequest) reply {
	response := &kmsg.SASLHandshakeResponse{SupportedMechanisms: []string{mechanismPlain}}
	var err error
	switch c := r.conn; {
	case c.sasl != saslNotBegun:
		response.ErrorCode, err = kerr.IllegalSaslState.Code, violationf("a second SaslHandshake came; connect again to change tokens")
	case m.Mechanism != mechanismPlain:
		response.ErrorCode, err = kerr.UnsupportedSaslMechanism.Code, violationf("SASL mechanism %.40q is not supported; use PLAIN", m.Mechanism)
	case m.Version == 0:
		c.sasl = saslAwaitsBareToken
	default:
		c.sasl = saslAwaitsToken
	}
	return reply{response: response, hangUp: err}
}

func (r *request) saslAuthenticate(m *kmsg.SASLAuthenticateRequest) reply {
	refuse := func(code *kerr.Error, err error) reply {
		return reply{response: &kmsg.SASLAuthenticateResponse{ErrorCode: code.Code, ErrorMessage: new(err.Error())}, hangUp: err}
	}
	if r.conn.sasl != saslAwaitsToken {
		return refuse(kerr.IllegalSaslState, violationf("SaslAuthenticate must follow one SaslHandshake"))
	}
	if err := r.conn.authenticate(m.SASLAuthBytes); err != nil {
		return refuse(kerr.SaslAuthenticationFailed, err)
	}
	return respond(&kmsg.SASLAuthenticateResponse{})
}

var bareTokenHandler = &handler{
	key: kmsg.SASLAuthenticate.Int16(), name: kmsg.SASLAuthenticate.Name(), traits: pipelined | greeting,
	handle: func(r *request) reply {
		if err := r.conn.authenticate(*r.frame); err != nil {
			return reply{hangUp: err}
		}
		return reply{bare: []byte{}}
	},
}

func (c *conn) readBareToken(size int64) (*request, error) {
	if size > maxGreetingBytes {
		return nil, violationf("a SASL token of %d bytes exceeds the limit of %d", size, maxGreetingBytes)
	}
	r := c.newRequest(bareTokenHandler)
	return r, c.readBody(r, size)
}

// authenticate takes a PLAIN message (RFC 4616) whose password is a token. The names in
// it mean nothing. From then on the connection lasts no longer than the token.
func (c *conn) authenticate(message []byte) error {
	fields := bytes.SplitN(message, []byte{0}, 4)
	if len(fields) != 3 || len(fields[2]) == 0 {
		return violationf("the SASL/PLAIN message is malformed or has no password; give any user name, and a token as the password")
	}
	ctx, cancel := context.WithDeadline(c.waits, c.handshakeBy)
	defer cancel()
	caller, err := c.server.opts.Access.Authenticate(ctx, "Bearer "+string(fields[2]))
	if err != nil {
		return violation{err}
	}
	if !caller.HasNames() { // or any customer could hold connections and memory
		return violationf("this token has no topic or group in its scopes")
	}
	c.caller, c.sasl = caller, saslDone
	if caller != access.Anybody {
		valid, release := caller.Bind(c.waits)
		context.AfterFunc(valid, c.endWaits)
		c.unbind = release
	}
	return nil
}
