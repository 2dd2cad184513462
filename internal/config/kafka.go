package config

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
)

// Kafka describes the cluster that stores everything in place of Data.
type Kafka struct {
	// Brokers is empty for the local engine.
	Brokers   []string
	Namespace string

	TLS                       bool
	CAFile, CertFile, KeyFile string
	Mechanism, User           string
	Password                  string // a secret

	// Shards is 0 unless it was given, so that a later gateway takes the first one's.
	Shards         int
	SessionTimeout time.Duration

	PeerListen, PeerAdvertise string
}

// Clustered reports whether this is one of the gateways of a Kafka cluster.
func (c *Config) Clustered() bool { return len(c.Kafka.Brokers) > 0 }

// Storage says, for people, where everything is stored.
func (c *Config) Storage() string {
	if c.Clustered() {
		return "the Kafka cluster at " + strings.Join(c.Kafka.Brokers, ",")
	}
	return c.Data
}

func (k *Kafka) settings() []setting {
	return []setting{
		{"kafka", brokers(&k.Brokers), "store everything in the Kafka cluster that has these brokers, as one of any number of gateways"},
		{"kafka-namespace", text(&k.Namespace, "name"), "tells this deployment's gateways and state from those of others on the cluster"},
		{"kafka-tls", boolean(&k.TLS), "connect to the brokers with TLS; each of the next three settings implies it"},
		{"kafka-ca", text(&k.CAFile, "file"), "trust the brokers' certificates by these PEM authorities instead of the system's"},
		{"kafka-cert", text(&k.CertFile, "file"), "show the brokers this PEM certificate chain"},
		{"kafka-key", text(&k.KeyFile, "file"), "the PEM private key of --kafka-cert"},
		{"kafka-sasl", mechanism(&k.Mechanism), "authenticate to the brokers by plain, scram-sha-256 or scram-sha-512"},
		{"kafka-user", text(&k.User, "name"), "the user of --kafka-sasl"},
		{"kafka-password", text(&k.Password, "secret"), "the password of --kafka-user"},
		{"kafka-shards", count(&k.Shards), "how many gateways can share the groups and jobs; fixed when the first one starts"},
		{"kafka-session-timeout", timeout(&k.SessionTimeout), "how long a gateway may be silent before others take its work over"},
		{"peer-listen", peerAddress(&k.PeerListen, false), "host and port for other gateways; by default the address that reaches Kafka, and a free port"},
		{"peer-advertise", peerAddress(&k.PeerAdvertise, true), "host, or host and port, at which other gateways reach --peer-listen, if that differs"},
	}
}

// localOnly lists the settings that mean nothing on a Kafka cluster, with what to do instead.
var localOnly = [][2]string{
	{"min-free-disk", "watch the brokers' disks instead"},
	{"dedup-memory", "the ids are kept in --redis"},
	{"kafka-listen", "point Kafka clients at the brokers themselves"},
}

// checkKafka refuses the settings that the chosen engine would ignore, and halves of pairs.
func (c *Config) checkKafka() error {
	k := &c.Kafka
	if !c.Clustered() {
		if i := slices.IndexFunc(k.settings()[1:], func(s setting) bool { return c.given[s.flag] }); i >= 0 {
			return fmt.Errorf("--%s has no use without --kafka; name the brokers, or leave it out", k.settings()[i+1].flag)
		}
		return nil
	}
	for _, local := range localOnly {
		if c.given[local[0]] {
			return fmt.Errorf("--%s is for the local engine, and cannot go with --kafka; leave it out: %s", local[0], local[1])
		}
	}
	switch {
	case c.Redis == "":
		return errors.New("--kafka needs --redis, the same on every gateway: a retry that reaches another gateway is recognised only there")
	case (k.CertFile == "") != (k.KeyFile == ""):
		return errors.New("--kafka-cert and --kafka-key go together; give both, or neither")
	case strings.Contains(k.CAFile+k.CertFile+k.KeyFile, "-----BEGIN"): // or the failure to open it would quote a key
		return errors.New("--kafka-ca, --kafka-cert and --kafka-key take the names of files, not their content")
	case (k.Mechanism == "") != (k.User == "") || (k.User == "") != (k.Password == ""):
		return errors.New("--kafka-sasl, --kafka-user and --kafka-password go together; give all three, or none")
	}
	if !c.given["kafka-shards"] {
		k.Shards = 0
	}
	k.TLS = k.TLS || k.CAFile != "" || k.CertFile != ""
	return nil
}

// brokers quotes no item, since a URL in its place may hold a password.
func brokers(field *[]string) value {
	return bind(field, brokersKind, "", func(s string) (list []string, _ error) {
		for i, item := range words(s) {
			if !isHostAndPort(item, 1) || strings.HasPrefix(item, ":") {
				return nil, fmt.Errorf(`broker %d is not a host and a port, such as "kafka-1:9092"; TLS and SASL have settings of their own`, i+1)
			}
			list = append(list, item)
		}
		return list, nil
	})
}

// peerAddress is one to listen on or, with advertised, one to connect to, which may lack its port.
func peerAddress(field *string, advertised bool) value {
	return checked(field, "address", func(s string) error {
		switch {
		case !advertised && !isHostAndPort(s, 0):
			return fmt.Errorf(`%q is not a host and a port, such as "10.0.0.7:8081" or ":8081"`, s)
		case advertised && !isHostAndPort(s, 1) && net.ParseIP(s) == nil && strings.ContainsAny(s, ":/@ []"):
			return fmt.Errorf(`%q is not a host with or without a port, such as "weir-1.internal" or "10.0.0.7:8081"`, s)
		}
		return nil
	})
}

func mechanism(field *string) value {
	return bind(field, "mechanism", "", func(s string) (string, error) {
		if upper := strings.ToUpper(s); slices.Contains([]string{"", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}, upper) {
			return upper, nil
		}
		return "", fmt.Errorf("%q is not plain, scram-sha-256 or scram-sha-512", s)
	})
}
