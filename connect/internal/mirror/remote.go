package mirror

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"unicode"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/eventweir/weir/connect/internal/connector"
	"github.com/eventweir/weir/internal/kafka"
	"github.com/eventweir/weir/internal/netguard"
	"github.com/eventweir/weir/internal/site"
	"github.com/eventweir/weir/internal/supervise"
)

// Remote is the far end of a mirror. It has one of Weir and Kafka.
type Remote struct {
	// The URL of another Weir.
	Weir  string `json:"weir,omitempty" example:"https://primary.example.com"`
	Token string `json:"token,omitempty"`
	// Some of a Kafka cluster's brokers, as host:port.
	Kafka []string `json:"kafka,omitempty" example:"kafka-1:9092"`
	SASL  *SASL    `json:"sasl,omitzero" validate:"optional"`
	// For Kafka it turns TLS on, even if it is empty. For Weir, the URL does.
	TLS *connector.TLS `json:"tls,omitzero" validate:"optional"`
}

// SASL is a login to Kafka.
type SASL struct {
	Mechanism string `json:"mechanism" enums:"PLAIN,SCRAM-SHA-256,SCRAM-SHA-512"`
	User      string `json:"user"`
	Password  string `json:"password"`
}

func (r *Remote) redacted() *Remote {
	if r == nil {
		return nil
	}
	shown := *r
	shown.Token = connector.Hide(r.Token)
	shown.TLS = r.TLS.Redacted()
	if r.SASL != nil {
		shown.SASL = &SASL{Mechanism: r.SASL.Mechanism, User: r.SASL.User, Password: connector.Hide(r.SASL.Password)}
	}
	return &shown
}

func (r *Remote) validate(field string) error {
	if _, err := r.TLS.Config(field + ".tls"); err != nil {
		return err
	}
	switch {
	case (r.Weir == "") == (len(r.Kafka) == 0):
		return supervise.Invalid(field, `give either "weir", a URL, or "kafka", a list of brokers`)
	case r.Weir != "":
		return r.validateWeir(field)
	}
	return r.validateKafka(field)
}

func (r *Remote) validateKafka(field string) error {
	const maxBrokers = 100
	switch {
	case r.Token != "":
		return supervise.Invalid(field+".token", `that is for Weir; Kafka takes "sasl"`)
	case len(r.Kafka) > maxBrokers:
		return supervise.Invalid(field+".kafka", "it has %d brokers; the limit is %d, and a few are enough to find the rest", len(r.Kafka), maxBrokers)
	}
	for i, address := range r.Kafka {
		if host, port, err := net.SplitHostPort(address); err != nil || host == "" || !isPort(port) || strings.ContainsAny(host, "@/, ") {
			return supervise.Invalid(fmt.Sprintf("%s.kafka[%d]", field, i), "write one broker as host:port, such as kafka-1:9092")
		}
	}
	if _, err := r.kafkaOptions(); err != nil {
		return supervise.Invalid(field+".sasl", "%v", err)
	}
	return nil
}

func (r *Remote) kafkaOptions() ([]kgo.Opt, error) {
	if r.SASL == nil {
		return kafka.ClientOptions(r.Kafka, nil, kafka.SASL{})
	}
	if *r.SASL == (SASL{}) {
		return nil, errors.New(`give "mechanism", "user" and "password"`)
	}
	return kafka.ClientOptions(r.Kafka, nil, kafka.SASL(*r.SASL))
}

// validateWeir quotes neither the URL nor the token, since a secret may be in either.
func (r *Remote) validateWeir(field string) error {
	u, err := url.Parse(r.Weir)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" || u.Port() != "" && !isPort(u.Port()):
		return supervise.Invalid(field+".weir", "write a URL such as http://10.0.0.5:8080 or https://weir.example.com")
	case strings.ContainsAny(r.Weir, "@?#"):
		return supervise.Invalid(field+".weir", `the URL must have no user, password, query or fragment; a token goes in "token"`)
	case r.SASL != nil:
		return supervise.Invalid(field+".sasl", `that is for Kafka; Weir takes "token"`)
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

// checkAddresses gives early notice of what the guard will refuse at each dial.
func (r *Remote) checkAddresses(ctx context.Context, guard netguard.Rule, field string) error {
	if u, _ := url.Parse(r.Weir); r.Weir != "" {
		if err := guard.CheckHost(ctx, u.Hostname()); err != nil {
			return supervise.Invalid(field+".weir", "%v", err)
		}
	}
	for i, address := range r.Kafka {
		host, _, _ := net.SplitHostPort(address)
		if err := guard.CheckHost(ctx, host); err != nil {
			return supervise.Invalid(fmt.Sprintf("%s.kafka[%d]", field, i), "%v", err)
		}
	}
	return nil
}

// open makes no connection yet.
func (r *Remote) open(guard netguard.Rule) (site.Site, error) {
	config, err := r.TLS.Config("tls")
	if err != nil {
		return nil, err
	}
	if r.Weir != "" {
		return newWeir(r.Weir, r.Token, netguard.NewTLSClient(guard, config, maxReplyBytes)), nil
	}
	opts, err := r.kafkaOptions()
	if err != nil {
		return nil, err
	}
	dial := guard.Dialer().DialContext // which also judges the addresses that the brokers advertise
	if config != nil {
		dial = (&tls.Dialer{NetDialer: guard.Dialer(), Config: config}).DialContext
	}
	return newCluster(append(opts, kgo.Dialer(dial)))
}
