package gateway

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/access"
	"github.com/eventweir/weir/internal/config"
)

// openAuthority refuses to serve without authentication data that was being
// protected: a variable lost in a deployment must not open it to everyone.
func openAuthority(ctx context.Context, cfg *config.Config, engine broker.Engine, logger *slog.Logger) (*access.Authority, error) {
	opts := access.Options{AdminToken: cfg.AdminToken, OIDC: cfg.OIDC, Logger: logger}
	if cfg.Clustered() {
		opts.Shared = engine
	}
	authority, err := access.Open(ctx, engine, opts)
	if err != nil {
		return nil, err
	}
	inForce := slices.ContainsFunc(authority.Tokens.List(), func(p *access.Principal) bool { return p.Check() == nil })
	switch on := authority.Enabled(); {
	case !on && !cfg.Insecure && inForce:
		authority.Close()
		return nil, fmt.Errorf("%s holds access tokens, but authentication is off, so anyone could do anything; "+
			"set --admin-token (a new one will do), or add --insecure to serve without tokens", cfg.Storage())
	case !on && cfg.Insecure:
		logger.Warn("--insecure is set: anyone who can reach this address can read, publish and delete events")
	case on && !cfg.Loopback() && cfg.TLSCert == "":
		logger.Warn("tokens and events cross the network unencrypted; set --tls-cert and --tls-key, unless a proxy in front of Weir does TLS")
	}
	return authority, nil
}
