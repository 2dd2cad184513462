package gateway

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/eventweir/weir/broker/cluster"
	"github.com/eventweir/weir/internal/config"
	"github.com/eventweir/weir/internal/peer"
)

// joinTimeout outlasts a takeover, since the gateway that stores the first key may die.
const joinTimeout = time.Minute

// openCluster makes this one of the gateways of a Kafka cluster.
func (s *storage) openCluster(ctx context.Context, cfg *config.Config, logger *slog.Logger) (err error) {
	k := &cfg.Kafka
	encryption, err := kafkaTLS(k)
	if err != nil {
		return err
	}
	var url string
	if s.peerListener, url, err = peer.Listen(ctx, k.PeerListen, k.PeerAdvertise, k.Brokers); err != nil {
		return fmt.Errorf("listen for other gateways (see --kafka and --peer-listen): %w", err)
	}
	logger.Info("joining the gateways of a Kafka cluster", "brokers", k.Brokers, "peer_url", url)
	if entries, _ := os.ReadDir(filepath.Join(cfg.Data, "topics")); len(entries) > 0 {
		logger.Warn("with --kafka, the events in the data directory are not served; a mirror copies them to the cluster", "data", cfg.Data)
	}
	s.cluster, err = cluster.Open(ctx, cluster.Options{
		Brokers: k.Brokers, Advertise: url, Namespace: k.Namespace,
		TLS: encryption, SASL: cluster.SASL{Mechanism: k.Mechanism, User: k.User, Password: k.Password},
		Shards: k.Shards, SessionTimeout: k.SessionTimeout,
		MaxTopics: cfg.MaxTopics, MaxPartitions: cfg.MaxPartitions, MaxTransactions: cfg.MaxTransactions, MaxQueuedBytes: cfg.QueuedBytes(),
		Logger: logger,
	})
	if err != nil {
		return err
	}
	s.engine = s.cluster
	replication := s.cluster.TopicDefaults()
	cfg.Topic.ReplicationFactor, cfg.Topic.MinInsyncReplicas = replication.ReplicationFactor, replication.MinInsyncReplicas
	// Gateways on one machine must not share caches, and none is of use after a restart.
	s.cacheDir = filepath.Join(os.TempDir(), "weir-cache-"+rand.Text())
	joining, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	s.peers, err = peer.Join(joining, s.cluster)
	return err
}

func kafkaTLS(k *config.Kafka) (*tls.Config, error) {
	if !k.TLS {
		return nil, nil
	}
	c := &tls.Config{MinVersion: tls.VersionTLS12}
	if k.CAFile != "" {
		authorities, err := os.ReadFile(k.CAFile)
		if c.RootCAs = x509.NewCertPool(); err == nil && !c.RootCAs.AppendCertsFromPEM(authorities) {
			err = errors.New(k.CAFile + " holds no PEM certificate")
		}
		if err != nil {
			return nil, fmt.Errorf("--kafka-ca: %w", err)
		}
	}
	if k.CertFile != "" {
		// Each connection reads the files, so a renewed certificate needs no restart.
		c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			pair, err := tls.LoadX509KeyPair(k.CertFile, k.KeyFile)
			return &pair, err
		}
		if _, err := c.GetClientCertificate(nil); err != nil {
			return nil, fmt.Errorf("--kafka-cert and --kafka-key: %w", err)
		}
	}
	return c, nil
}
