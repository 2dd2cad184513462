// Package config gathers the settings of `weir serve`.
//
// Each setting is declared once, in settings.go, and is thereby a flag, a
// WEIR_* variable and a key in weir.yaml. A flag overrides a variable, which
// overrides the file, which overrides the default. All three are read as text
// by the same parser, and every mistake is reported with the place where it was
// made. The file also declares jobs, whose fields are those of their JSON form.
package config

import (
	"log/slog"
	"net/netip"
	"time"

	"github.com/eventweir/weir/alerts"
	"github.com/eventweir/weir/alerts/enrich"
	"github.com/eventweir/weir/api"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/cdc"
	"github.com/eventweir/weir/connect"
	"github.com/eventweir/weir/groups/push"
	"github.com/eventweir/weir/internal/access"
)

// Config is the outcome of Load. The table in settings.go describes each field.
type Config struct {
	Listen      string
	Insecure    bool
	TLSCert     string
	TLSKey      string
	CORSOrigins []string

	KafkaListen    string
	KafkaAdvertise HostPort

	AdminToken string // a secret
	OIDC       access.OIDC

	Data             string
	MinFreeBytes     int64
	Redis            string // may hold a password
	DedupMemoryBytes int64

	Kafka Kafka

	AutoCreate bool
	Topic      broker.TopicConfig

	MaxMemoryBytes   int64
	MaxConnections   int
	MaxRequestBytes  int64
	MaxRequestEvents int
	MaxInFlightBytes int64
	MaxReplyBytes    int64
	MaxTopics        int
	MaxPartitions    int
	MaxGroups        int
	MaxMembers       int
	MaxWaitingPolls  int
	MaxWaitingReads  int
	MaxTransactions  int

	PushAllow   []netip.Prefix
	PushTimeout time.Duration

	FileAllow, ArchiveAllow []string

	Postgres string // may hold a password
	Tables   []string
	// Sources includes the one that Postgres and Tables describe.
	Sources    []Declaration[cdc.Definition]
	Enrichers  []Declaration[enrich.Definition]
	Alerts     []Declaration[alerts.Definition]
	Connectors []Declaration[connect.Definition]

	ReadTimeout     time.Duration
	WriteTimeout    time.Duration
	IdleTimeout     time.Duration
	StreamKeepAlive time.Duration
	ShutdownTimeout time.Duration

	Metrics    bool
	LogLevel   slog.Level
	LogFormat  LogFormat
	CPUProfile string

	// File is the configuration file that was read, if there was one.
	File string
	// Warnings describes what looks like a mistake but need not be one.
	Warnings []string

	// given holds, during Load, the flags of the settings that have been applied.
	given map[string]bool
}

// LogFormat is the encoding of log lines.
type LogFormat string

// The log formats.
const (
	LogText LogFormat = "text"
	LogJSON LogFormat = "json"
)

// Defaults returns the configuration in which nothing is set.
func Defaults() *Config {
	return &Config{
		Listen: "127.0.0.1:8080",
		OIDC:   access.OIDC{Claim: access.DefaultClaim},

		Data:             "./weir-data",
		MinFreeBytes:     256 << 20,
		DedupMemoryBytes: 256 << 20,

		Kafka: Kafka{Namespace: "default", Shards: 32, SessionTimeout: 8 * time.Second},

		AutoCreate: true,
		Topic:      broker.DefaultTopicConfig(),

		MaxMemoryBytes:   defaultMemoryBytes,
		MaxConnections:   api.DefaultMaxConnections,
		MaxRequestBytes:  api.DefaultMaxRequestBytes,
		MaxRequestEvents: api.DefaultMaxRequestEvents,
		MaxInFlightBytes: api.DefaultMaxInFlightBytes,
		MaxReplyBytes:    api.DefaultMaxReplyBytes,
		MaxTopics:        10_000,
		MaxPartitions:    20_000,
		MaxGroups:        10_000,
		MaxMembers:       1_000,
		MaxWaitingPolls:  15_000,
		MaxWaitingReads:  api.DefaultMaxWaitingReads,
		MaxTransactions:  1_000,

		PushTimeout: push.DefaultTimeout,

		ReadTimeout:     api.DefaultReadTimeout,
		WriteTimeout:    api.DefaultWriteTimeout,
		IdleTimeout:     api.DefaultIdleTimeout,
		StreamKeepAlive: api.DefaultKeepAlive,
		ShutdownTimeout: 20 * time.Second,

		Metrics:   true,
		LogLevel:  slog.LevelInfo,
		LogFormat: LogText,
	}
}
