package config

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
)

var onKafka = []string{"--kafka=a:9092", "--redis=redis://127.0.0.1:1"}

func TestEveryKafkaSettingReachesItsField(t *testing.T) {
	c := given{
		file: "kafka: [a:1, b:2]\nkafka_namespace: bank\nkafka_ca: ca.pem\nkafka_cert: c.pem\nkafka_key: k.pem\nkafka_sasl: scram-sha-512\n" +
			"kafka_user: weir\nkafka_shards: 5\nkafka_session_timeout: 7s\npeer_listen: :8081\npeer_advertise: weir-1\nredis: redis://r:1",
		env: []string{"WEIR_KAFKA_PASSWORD=pw"},
	}.mustLoad(t)
	want := Kafka{
		Brokers: []string{"a:1", "b:2"}, Namespace: "bank", TLS: true, CAFile: "ca.pem", CertFile: "c.pem", KeyFile: "k.pem",
		Mechanism: "SCRAM-SHA-512", User: "weir", Password: "pw", Shards: 5, SessionTimeout: 7 * time.Second, PeerListen: ":8081", PeerAdvertise: "weir-1",
	}
	if !reflect.DeepEqual(c.Kafka, want) {
		t.Fatalf("got  %+v\nwant %+v", c.Kafka, want)
	}
}

func TestSettingsThatTheEngineWouldIgnoreAreRefusedByName(t *testing.T) {
	for want, flags := range map[string][]string{
		"--kafka needs --redis":                       {"--kafka=a:9092"},
		"--kafka-tls has no use without --kafka":      {"--kafka-tls"},
		"--min-free-disk is for the local engine":     append(onKafka, "--min-free-disk=1GB"),
		"--kafka-listen is for the local engine":      append(onKafka, "--kafka-listen=127.0.0.1:9092"),
		"--kafka-user and --kafka-password go":        append(onKafka, "--kafka-sasl=plain", "--kafka-password=hunter2"),
		"broker 2 is not a host and a port":           append(onKafka, "--kafka=kafka://me:hunter2@b:9092"),
		"is not a host with or without a port":        append(onKafka, "--peer-advertise=http://weir-1:8080"),
		"--kafka-cert and --kafka-key go together":    append(onKafka, "--kafka-cert=c.pem"),
		"is not plain, scram-sha-256 or scram-sha-51": append(onKafka, "--kafka-sasl=gssapi"),
	} {
		_, err := given{flags: flags}.load(t)
		if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, "hunter2") {
			t.Errorf("%q: got %v; want %q", flags, err, want)
		}
	}
}
