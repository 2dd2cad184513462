package interop

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
)

// kcat is librdkafka, which Python's, .NET's and Node's Confluent clients wrap.
var kcat = client{name: "kcat", produce: produceWithKcat, consume: consumeWithKcat, codecs: allCodecs}

func kcatArgs(to target, args ...string) []string {
	all := []string{"-b", to.Address}
	if to.CAFile != "" {
		all = append(all, "-X", "security.protocol=sasl_ssl", "-X", "ssl.ca.location="+to.CAFile,
			"-X", "sasl.mechanism=PLAIN", "-X", "sasl.username=weir", "-X", "sasl.password="+to.Token)
	}
	return append(all, args...)
}

// produceWithKcat runs it once for each stretch of records that its flags can describe.
func produceWithKcat(t *testing.T, to target, s sending) error {
	flagsOf := func(r record) []string {
		flags := []string{"-P", "-t", s.Topic, "-p", fmt.Sprint(r.Partition), "-X", "enable.idempotence=true"}
		if r.Key != nil {
			flags = append(flags, "-K", "\t")
		}
		if r.Value == nil {
			flags = append(flags, "-Z")
		}
		for _, h := range r.Headers {
			flags = append(flags, "-H", h.Name+"="+h.Value)
		}
		if s.Codec != "" {
			flags = append(flags, "-X", "compression.codec="+s.Codec)
		}
		if s.TransactionalID != "" {
			flags = append(flags, "-X", "transactional.id="+s.TransactionalID, "-m", "30")
		}
		return flags
	}
	for records := s.Records; len(records) > 0; {
		var lines []byte
		flags := flagsOf(records[0])
		for ; len(records) > 0 && slices.Equal(flagsOf(records[0]), flags); records = records[1:] {
			if key := records[0].Key; key != nil {
				lines = append(lines, *key+"\t"...)
			}
			lines = append(append(lines, bytesOf(records[0].Value)...), '\n')
		}
		if _, err := run(t, lines, "kcat", kcatArgs(to, flags...)...); err != nil {
			return err
		}
	}
	return nil
}

// consumeWithKcat commits every 5 seconds, since kcat takes auto.commit.interval.ms for a topic's setting.
func consumeWithKcat(t *testing.T, to target, group, topic string, got func(record)) (stop func()) {
	return follow(t, func(line []byte) error {
		var m struct {
			Partition    int32
			TS           int64
			Key, Payload *string
			Headers      []string
		}
		if err := json.Unmarshal(line, &m); err != nil {
			return err
		}
		read := record{Partition: m.Partition, Key: m.Key, Value: m.Payload, TimeMs: m.TS}
		for pair := range slices.Chunk(m.Headers, 2) {
			read.Headers = append(read.Headers, header{pair[0], pair[1]})
		}
		got(read)
		return nil
	}, "kcat", kcatArgs(to, "-J", "-u", "-E", "-X", "auto.offset.reset=earliest",
		"-X", "heartbeat.interval.ms=200", "-X", "fetch.wait.max.ms=200", "-X", "reconnect.backoff.max.ms=200", "-G", group, topic)...)
}
