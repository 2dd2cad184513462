package config

import (
	"strings"
	"testing"
)

func TestKafkaClientsAreToldAnAddressTheyCanReach(t *testing.T) {
	for flags, want := range map[string]string{
		"--kafka-listen=127.0.0.1:9092":                                         "127.0.0.1:9092",
		"--kafka-listen=:9092 --insecure":                                       "127.0.0.1:9092",
		"--kafka-listen=:9092 --insecure --kafka-advertise=weir.example.com":    "weir.example.com:9092",
		"--kafka-listen=:9092 --kafka-advertise=[::1]:19092 --insecure":         "[::1]:19092",
		"--kafka-listen=:9092 --kafka-advertise=::1 --admin-token=" + goodToken: "[::1]:9092",
	} {
		if got := (given{flags: strings.Fields(flags)}).mustLoad(t).KafkaBootstrap(); got != want {
			t.Errorf("%s: got %s, want %s", flags, got, want)
		}
	}
}

func TestUnusableKafkaListenersAreRefused(t *testing.T) {
	for flags, want := range map[string]string{
		"--kafka-listen=:9092":                    "use --kafka-listen 127.0.0.1:9092",
		"--kafka-listen=9092":                     "not a host and a port",
		"--kafka-advertise=0.0.0.0:9092":          "clients can connect to",
		"--kafka-advertise=:9092":                 "clients can connect to",
		"--kafka-advertise=weir:0":                "clients can connect to",
		"--kafka-advertise=PLAINTEXT://weir:9092": "clients can connect to",
	} {
		if _, err := (given{flags: strings.Fields(flags)}).load(t); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v; want %s", flags, err, want)
		}
	}
}
