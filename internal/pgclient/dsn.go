// Package pgclient is what Weir's clients of Postgres share: connection strings, the
// settings under which a value's text is the same everywhere, and names.
// No error holds a password.
package pgclient

import (
	"errors"
	"maps"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	defaultConnectTimeout = 10 * time.Second
	redacted              = "xxxxx"
)

// Configure pins the settings that decide the text of a value, and more. Sent at start-up,
// they outrank the defaults of the server, the database and the role, and the DSN's options.
func Configure(dsn string, more map[string]string) (*pgx.ConnConfig, error) {
	config, err := Parse(dsn)
	if err != nil {
		return nil, err
	}
	settings := map[string]string{
		"client_encoding":               "UTF8",
		"datestyle":                     "ISO, MDY",
		"timezone":                      "UTC",
		"intervalstyle":                 "postgres",
		"bytea_output":                  "hex",
		"extra_float_digits":            "3",
		"lc_monetary":                   "C",
		"standard_conforming_strings":   "on",
		"default_transaction_isolation": "read committed",
	}
	maps.Copy(settings, more)
	maps.DeleteFunc(config.RuntimeParams, func(name, _ string) bool {
		name = strings.ToLower(name)
		return settings[name] != "" || name == "replication"
	})
	maps.Copy(config.RuntimeParams, settings)
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "weir"
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = defaultConnectTimeout
	}
	return config, nil
}

// CheckDSN reports whether dsn is a connection string, without connecting.
func CheckDSN(dsn string) error {
	_, err := Parse(dsn)
	return err
}

// errDSN stands for the driver's error, which quotes the DSN: in a malformed one
// there is no telling which part is the password.
var errDSN = errors.New("not a usable connection string: write postgres://user:password@host:5432/database, " +
	"percent-encode any punctuation in the password, and check that the files it names can be read")

// Parse reads a connection string, and pins nothing.
func Parse(dsn string) (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(dsn)
	if err != nil || spills(dsn, config) {
		return nil, errDSN
	}
	return config, nil
}

// ParsePool is Parse for a pool. It refuses "", which would leave all to the environment.
func ParsePool(dsn string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(dsn)
	if err != nil || dsn == "" || spills(dsn, config.ConnConfig) {
		return nil, errDSN
	}
	return config, nil
}

// spills reports whether an unescaped password seems to have run over into a
// part of the DSN that errors do show.
func spills(dsn string, config *pgx.ConnConfig) bool {
	for name := range config.RuntimeParams {
		if strings.ContainsAny(name, " @") {
			return true
		}
	}
	return isURL(dsn) && strings.Contains(config.Host+config.Database, "@")
}

func isURL(dsn string) bool {
	return strings.HasPrefix(dsn, "postgres://") || strings.HasPrefix(dsn, "postgresql://")
}

// Redact returns dsn with its passwords hidden. A malformed one is hidden whole.
func Redact(dsn string) string {
	if CheckDSN(dsn) != nil {
		return redacted
	}
	if !isURL(dsn) {
		return regexp.MustCompile(`(?is)(password\s*=\s*)('(\\.|[^'\\])*'|(\\.|\S)+)`).ReplaceAllString(dsn, "${1}"+redacted)
	}
	dsn = regexp.MustCompile(`^(\w+://[^:/]*:)[^/]*@`).ReplaceAllString(dsn, "${1}"+redacted+"@")
	return regexp.MustCompile(`(?i)(password=)[^&]*`).ReplaceAllString(dsn, "${1}"+redacted)
}
