package access

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eventweir/weir/internal/watch"
)

// certificateCheckInterval is how often the files are read. Reading them, unlike
// watching them, also follows the symbolic links that Kubernetes and certbot swap.
const certificateCheckInterval = 2 * time.Second

// Certificate is the server's TLS certificate, kept in step with its files.
type Certificate struct {
	certFile, keyFile string
	logger            *slog.Logger
	current           atomic.Pointer[tls.Certificate]

	asked   chan struct{}
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// pemPair is what the two files held at one time.
type pemPair struct {
	cert, key []byte
	err       error
}

func (c *Certificate) read() pemPair {
	cert, certErr := os.ReadFile(c.certFile)
	key, keyErr := os.ReadFile(c.keyFile)
	return pemPair{cert: cert, key: key, err: errors.Join(certErr, keyErr)}
}

func (p pemPair) version() [2]digest { return [2]digest{sha256.Sum256(p.cert), sha256.Sum256(p.key)} }

func (c *Certificate) parse(p pemPair) (*tls.Certificate, error) {
	if p.err != nil {
		return nil, p.err
	}
	bom := []byte("\ufeff")
	pair, err := tls.X509KeyPair(bytes.TrimPrefix(p.cert, bom), bytes.TrimPrefix(p.key, bom))
	if err != nil {
		return nil, fmt.Errorf("%s and %s are not a PEM certificate and its unencrypted key: %w", c.certFile, c.keyFile, err)
	}
	return &pair, nil
}

// LoadCertificate reads a certificate chain and its key, and follows changes to
// them until Close.
func LoadCertificate(certFile, keyFile string, logger *slog.Logger) (*Certificate, error) {
	c := &Certificate{certFile: certFile, keyFile: keyFile, logger: logger, asked: make(chan struct{}, 1)}
	files := c.read()
	pair, err := c.parse(files)
	if err != nil {
		return nil, err
	}
	if time.Now().After(pair.Leaf.NotAfter) {
		logger.Warn("the TLS certificate has expired, so clients will refuse it", "file", certFile, "expired", pair.Leaf.NotAfter)
	}
	c.current.Store(pair)
	var ctx context.Context
	ctx, c.cancel = context.WithCancel(context.Background())
	c.running.Go(func() { c.follow(ctx, files.version()) })
	return c, nil
}

func (c *Certificate) follow(ctx context.Context, seen [2]digest) {
	ticker := time.NewTicker(certificateCheckInterval)
	defer ticker.Stop()
	for {
		var asked bool
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-c.asked:
			asked = true
		}
		if files := c.read(); asked || files.version() != seen {
			seen = files.version()
			c.adopt(files)
		}
	}
}

func (c *Certificate) adopt(files pemPair) {
	pair, err := c.parse(files)
	if err == nil && time.Now().After(pair.Leaf.NotAfter) {
		err = fmt.Errorf("%s expired at %s", c.certFile, pair.Leaf.NotAfter.Format(time.RFC3339))
	}
	if err != nil {
		c.logger.Error("the new TLS certificate is unusable, so the old one stays", "error", err)
		return
	}
	c.current.Store(pair)
	c.logger.Info("loaded the TLS certificate", "file", c.certFile, "expires", pair.Leaf.NotAfter)
}

// Reload has the files read now, changed or not. It does not wait for that.
func (c *Certificate) Reload() { watch.Notify(c.asked) }

// Config gives each new connection the certificate of that moment. It offers
// HTTP/1.1 alone, for which the server's deadlines and limits are made.
func (c *Certificate) Config() *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		NextProtos:     []string{"http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.current.Load(), nil },
	}
}

// Close stops following the files.
func (c *Certificate) Close() {
	c.cancel()
	c.running.Wait()
}
