package cluster

import (
	"crypto/tls"
	"crypto/x509"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/kafka"
	"github.com/eventweir/weir/internal/testkafka"
)

func (f *fixture) wantRefusal(remedy string, changes ...func(*Options)) {
	f.Helper()
	if _, err := f.open(changes...); err == nil || !strings.Contains(err.Error(), remedy) {
		f.Fatalf("got %v, want an error that says %q", err, remedy)
	}
}

func TestUnsafeStateTopicIsRefusedWithTheRemedy(t *testing.T) {
	f := onKafka(t)
	admin := f.kafka.Admin(t)
	for namespace, c := range map[string]struct {
		partitions int32
		replicas   int16
		changed    kafka.Configs
		remedy     string
	}{
		"expiring": {1, 3, kafka.Configs{kafka.CleanupPolicy: "compact,delete"}, "--add-config cleanup.policy=compact"},
		"unclean":  {1, 3, kafka.Configs{kafka.UncleanElection: "true"}, "--add-config unclean.leader.election.enable=false"},
		"alone":    {1, 3, kafka.Configs{kafka.MinInsyncReplicas: "1"}, "--add-config min.insync.replicas=2"},
		"few":      {1, 2, nil, "kafka-reassign-partitions.sh"},
		"wide":     {2, 3, nil, "must have 1"},
	} {
		configs := map[string]*string{kafka.CleanupPolicy: new("compact"), kafka.MinInsyncReplicas: new("2")}
		for name, value := range c.changed {
			configs[name] = &value
		}
		_, err := admin.CreateTopic(t.Context(), c.partitions, c.replicas, configs, "__weir."+namespace)
		f.must(err)
		f.wantRefusal(c.remedy, func(o *Options) { o.Namespace = namespace })
	}
}

func TestBadOptionsAreRefusedWithTheRemedy(t *testing.T) {
	f := onKafka(t)
	f.gateway()
	f.wantRefusal("has 4 shards, not 5", func(o *Options) { o.Shards = 5 })
	f.wantRefusal("group.min.session.timeout.ms", func(o *Options) { o.SessionTimeout = time.Millisecond })
	f.wantRefusal("letters, digits and '-'", func(o *Options) { o.Namespace = "a.b" })
	f.wantRefusal("use PLAIN, SCRAM-SHA-256", func(o *Options) { o.SASL = SASL{Mechanism: "GSSAPI", User: "u", Password: "p"} })
}

func TestLoginOverTLS(t *testing.T) {
	issuer := httptest.NewUnstartedServer(nil) // for its certificate
	issuer.StartTLS()
	issuer.Close()
	roots := x509.NewCertPool()
	roots.AddCert(issuer.Certificate())

	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		t.Run(mechanism, func(t *testing.T) {
			f := on(t, func(t testing.TB) *testkafka.Cluster {
				return testkafka.StartFake(t, kfake.TLS(&tls.Config{Certificates: issuer.TLS.Certificates}), kfake.EnableSASL(), kfake.Superuser(mechanism, "weir", "secret"))
			})
			login := func(password string, roots *x509.CertPool) func(*Options) {
				return func(o *Options) {
					o.TLS, o.SASL = &tls.Config{RootCAs: roots}, SASL{Mechanism: strings.ToLower(mechanism), User: "weir", Password: password}
				}
			}
			a := f.gateway(login("secret", roots))
			p := a.topic("t")
			a.commit(broker.Commit{Appends: appends(p, "a")})
			a.wantValues(p, "a")

			f.wantRefusal("certificate", login("secret", x509.NewCertPool()))
			f.tuning.writeTimeout = 500 * time.Millisecond // a broker may just hang up
			f.wantRefusal("SASL", login("wrong", roots))
		})
	}
}

func TestHealthFollowsTheCluster(t *testing.T) {
	f := onFake(t)
	f.tuning.readTimeout = time.Second
	var a *node
	f.eventually("a gateway is ready in spite of its short timeout", func() bool {
		if a == nil {
			a, _ = f.open()
		}
		return a != nil && a.Health() == nil
	})
	a.net.cut()
	f.eventually("the gateway is not ready", func() bool { return broker.CodeOf(a.Health()) == broker.CodeUnavailable })
	_, err := a.State(t.Context(), "")
	f.wantCode(err, broker.CodeUnavailable)
}
