package peer

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"math/big"
	"time"

	"github.com/eventweir/weir/broker"
)

// keyName is both the key of the state that holds the seed, and the name whose
// owner may write it.
const keyName = "gateway-key"

func awaitSeed(ctx context.Context, engine broker.Engine) ([]byte, error) {
	changed := make(chan struct{}, 1)
	defer engine.WatchState(keyName, changed)()
	defer engine.WatchLocations(changed)()
	for {
		seed, err := readSeed(ctx, engine, nil)
		if err == nil && seed == nil {
			var owner broker.Owner
			if owner, err = engine.Own(ctx, keyName); err == nil {
				seed, err = readSeed(ctx, engine, owner)
				owner.Release()
			}
		}
		if err == nil {
			return seed, nil
		}
		select {
		case <-changed:
		case <-time.After(250 * time.Millisecond):
		case <-ctx.Done():
			return nil, errors.Join(err, ctx.Err())
		}
	}
}

// readSeed returns nil if there is none, unless it has an owner to create it under.
func readSeed(ctx context.Context, engine broker.Engine, owner broker.Owner) ([]byte, error) {
	states, err := engine.State(ctx, keyName)
	if len(states) > 0 {
		return states[0].Value, nil
	} else if err != nil || owner == nil {
		return nil, err
	}
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	_, err = engine.Commit(ctx, broker.Commit{State: []broker.State{{Key: keyName, Value: seed}}, Owner: owner})
	return seed, err
}

// configOf returns the configuration of both ends. Every gateway derives the same
// certificate, which is also the only one that it trusts.
func configOf(seed []byte) (*tls.Config, error) {
	if len(seed) != ed25519.SeedSize {
		return nil, broker.Errorf(broker.CodeDataDamaged, "the stored %s is %d bytes long, not %d", keyName, len(seed), ed25519.SeedSize)
	}
	const name = "gateway.weir.invalid"
	key := ed25519.NewKeyFromSeed(seed)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: name}, DNSNames: []string{name},
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, time.December, 31, 0, 0, 0, 0, time.UTC),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	der, createErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	leaf, err := x509.ParseCertificate(der)
	if err := cmp.Or(createErr, err); err != nil {
		return nil, fmt.Errorf("make the gateways' certificate: %w", err)
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(leaf)
	return &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: []string{"h2"}, ServerName: name,
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}},
		RootCAs:      trusted, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert,
	}, nil
}
