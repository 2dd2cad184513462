package config

import (
	"log/slog"
	"strings"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/access"
)

// setting binds a name to a field of a Config.
type setting struct {
	flag  string
	value value
	usage string
}

// settings lists every setting, in the order of --help and of the manual.
func (c *Config) settings() []setting {
	return append([]setting{
		{"listen", address(&c.Listen), "host and port to serve HTTP on; port 0 picks a free one"},
		{"insecure", boolean(&c.Insecure), "serve other machines, any Host name and any web page, with no authentication"},
		{"tls-cert", text(&c.TLSCert, "file"), "serve HTTPS with this PEM certificate chain, which is read again when it changes"},
		{"tls-key", text(&c.TLSKey, "file"), "the PEM private key of --tls-cert"},
		{"cors-origins", origins(&c.CORSOrigins), "origins whose web pages may call Weir, separated by commas"},

		{"kafka-listen", optionalAddress(&c.KafkaListen), "host and port to serve Kafka clients on, such as 127.0.0.1:9092"},
		{"kafka-advertise", advertised(&c.KafkaAdvertise), "host, or host and port, that Kafka clients are told to connect to; by default the address that each has reached"},

		{"admin-token", checked(&c.AdminToken, "secret", access.CheckAdminToken), "turn authentication on, with this as the administrator's token"},
		{"oidc-issuer", checked(&c.OIDC.Issuer, "url", access.CheckIssuer), "turn authentication on, and accept the JWTs of this OpenID Connect issuer"},
		{"oidc-audience", text(&c.OIDC.Audience, "name"), "the audience that a JWT must name"},
		{"oidc-claim", text(&c.OIDC.Claim, "name"), "the claim of a JWT that holds its scopes"},

		{"data", text(&c.Data, "directory"), "where events, offsets and settings are stored; created if missing"},
		{"min-free-disk", size(&c.MinFreeBytes, 0), "refuse publishes while less disk space than this is free; 0 sets no floor"},
		{"redis", redisURL(&c.Redis), "keep the cache of event ids in this Redis instead of in the process"},
		{"dedup-memory", size(&c.DedupMemoryBytes, 1), "most memory for the cache of event ids when it is in the process"},

		{"auto-create", boolean(&c.AutoCreate), "create a topic when an event is first published to it"},
		{"partitions", count(&c.Topic.Partitions), "partitions of a new topic"},
		{"retention", retention(&c.Topic.Retention), "how long a new topic keeps an event, or forever"},
		{"retention-bytes", size(&c.Topic.RetentionBytes, 0), "how much each partition of a new topic keeps; 0 sets no limit"},
		{"dedup-window", duration(&c.Topic.DedupWindow), "how long a repeated id is a duplicate in a new topic; 0s turns that off"},
		{"segment-bytes", size(&c.Topic.SegmentBytes, 1), "size of a new topic's segment files"},
		{"max-event-bytes", size(&c.Topic.MaxEventBytes, 1), "largest event that a new topic accepts"},
		{"compression", choice(&c.Topic.Compression, "codec",
			broker.CompressionNone, broker.CompressionGzip, broker.CompressionSnappy, broker.CompressionLZ4, broker.CompressionZstd),
			"how a new topic stores events: none, gzip, snappy, lz4 or zstd"},

		{"max-memory", size(&c.MaxMemoryBytes, leastMemoryBytes), "most memory to use under any load; the defaults of the other memory limits follow it"},
		{"max-connections", count(&c.MaxConnections), "most connections open at one time"},
		{"max-request-bytes", size(&c.MaxRequestBytes, 1), "largest body of a publish, after decompression"},
		{"max-request-events", count(&c.MaxRequestEvents), "most events in one publish"},
		{"max-in-flight-bytes", size(&c.MaxInFlightBytes, 1), "most memory that all publishes hold at one time"},
		{"max-reply-memory", size(&c.MaxReplyBytes, 1), "most memory that the events of all polls, reads and streams hold while they are sent"},
		{"max-topics", count(&c.MaxTopics), "most topics"},
		{"max-partitions", count(&c.MaxPartitions), "most partitions, over all topics"},
		{"max-groups", count(&c.MaxGroups), "most consumer groups"},
		{"max-members", count(&c.MaxMembers), "most named members of one group"},
		{"max-waiting-polls", count(&c.MaxWaitingPolls), "most polls waiting at one time, over all groups"},
		{"max-waiting-reads", count(&c.MaxWaitingReads), "most streams and waiting partition reads at one time, together"},
		{"max-transactions", count(&c.MaxTransactions), "most transactions open at one time"},

		{"push-allow", networks(&c.PushAllow), "private, loopback or link-local addresses that groups may push to, separated by commas"},
		{"push-timeout", timeout(&c.PushTimeout), "how long a push target may take to answer"},

		{"file-allow", names(&c.FileAllow), "directories in which file sources may read, separated by commas"},
		{"archive-allow", names(&c.ArchiveAllow), "directories in which archives may write, separated by commas"},

		{"postgres", text(&c.Postgres, "dsn"), "capture the changes of --tables from this database, as the source named postgres"},
		{"tables", names(&c.Tables), "the tables of --postgres to capture, separated by commas"},

		{"read-timeout", timeout(&c.ReadTimeout), "how long a request may take to arrive"},
		{"write-timeout", timeout(&c.WriteTimeout), "how long a reply may take to send, not counting a poll's wait"},
		{"idle-timeout", timeout(&c.IdleTimeout), "how long a connection is kept between requests"},
		{"stream-keep-alive", timeout(&c.StreamKeepAlive), "how often a Server-Sent Events stream shows that it is alive"},
		{"shutdown-timeout", timeout(&c.ShutdownTimeout), "how long a graceful stop waits for requests in flight"},

		{"metrics", boolean(&c.Metrics), "measure requests, and serve Prometheus metrics at /metrics"},
		{"log-level", choice(&c.LogLevel, "level", slog.LevelDebug, slog.LevelInfo, slog.LevelWarn, slog.LevelError),
			"least severe messages to log: debug, info, warn or error"},
		{"log-format", choice(&c.LogFormat, "format", LogText, LogJSON), "encoding of the log on standard error: text or json"},
		{"cpu-profile", text(&c.CPUProfile, "file"), "write a CPU profile here, covering the time from start-up to a graceful stop"},
	}, c.Kafka.settings()...)
}

const variablePrefix = "WEIR_"

// keyFor and variableFor spell a flag's name for the file and the environment.
func keyFor(flag string) string      { return strings.ReplaceAll(flag, "-", "_") }
func variableFor(flag string) string { return variablePrefix + strings.ToUpper(keyFor(flag)) }
