// Package kafka holds what every part of Weir that is a client of a Kafka
// cluster must do alike: connect, and map events and topic settings to
// Kafka's records and configs.
package kafka

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// SASL is a login. The zero value is none.
type SASL struct {
	// Mechanism is PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512, in either case.
	Mechanism string
	User      string
	Password  string
}

// ClientOptions returns the options with which a client reaches a cluster.
// With a nil config it does not use TLS.
func ClientOptions(brokers []string, config *tls.Config, login SASL) ([]kgo.Opt, error) {
	if len(brokers) == 0 {
		return nil, errors.New("no Kafka broker is named; give one or more as host:port")
	}
	opts := []kgo.Opt{kgo.SeedBrokers(brokers...), kgo.ClientID("weir"), kgo.DisableClientMetrics()}
	if config != nil {
		opts = append(opts, kgo.DialTLSConfig(config))
	}
	if login == (SASL{}) {
		return opts, nil
	}
	mechanism, err := login.mechanism()
	if err != nil {
		return nil, err
	}
	return append(opts, kgo.SASL(mechanism)), nil
}

func (s SASL) mechanism() (sasl.Mechanism, error) {
	if s.User == "" || s.Password == "" {
		return nil, errors.New("a SASL login to Kafka needs both a user and a password")
	}
	switch strings.ToUpper(s.Mechanism) {
	case "PLAIN":
		return plain.Auth{User: s.User, Pass: s.Password}.AsMechanism(), nil
	case "SCRAM-SHA-256":
		return scram.Auth{User: s.User, Pass: s.Password}.AsSha256Mechanism(), nil
	case "SCRAM-SHA-512":
		return scram.Auth{User: s.User, Pass: s.Password}.AsSha512Mechanism(), nil
	}
	return nil, fmt.Errorf("the SASL mechanism is %.40q; use PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512", s.Mechanism)
}
