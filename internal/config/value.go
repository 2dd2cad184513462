package config

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/units"
)

// value reads text into a field of a Config.
type value struct {
	kind    string // the placeholder in --help
	initial string // the field's content, as text, when it was bound
	set     func(text string) error
}

const (
	// booleanKind is the kind by which pflag knows a flag that takes no argument.
	booleanKind  = "bool"
	networksKind = "cidrs"
	namesKind    = "names"
	originsKind  = "origins"
	brokersKind  = "brokers"
)

// isList reports whether a kind's flag may be repeated, and its key may hold a
// YAML sequence. Either is read as the items joined by commas.
func isList(kind string) bool {
	return kind == networksKind || kind == namesKind || kind == originsKind || kind == brokersKind
}

func bind[T any](field *T, kind, initial string, parse func(string) (T, error)) value {
	return value{kind: kind, initial: initial, set: func(text string) error {
		parsed, err := parse(text)
		if err == nil {
			*field = parsed
		}
		return err
	}}
}

// text may be empty only if its default is.
func text(field *string, kind string) value {
	optional := *field == ""
	return bind(field, kind, *field, func(s string) (string, error) {
		if s == "" && !optional {
			return "", fmt.Errorf("the value is empty; name a %s", kind)
		}
		return s, nil
	})
}

func boolean(field *bool) value {
	return bind(field, booleanKind, strconv.FormatBool(*field), parseBoolean)
}

func parseBoolean(s string) (bool, error) {
	switch strings.ToLower(s) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", s)
}

func count[T int | int32](field *T) value {
	return bind(field, "count", strconv.Itoa(int(*field)), func(s string) (T, error) {
		n, err := strconv.ParseInt(s, 10, 32)
		if err != nil || n < 1 {
			return 0, fmt.Errorf("%q is not a whole number from 1 to 2147483647", s)
		}
		return T(n), nil
	})
}

func size[T int | int64](field *T, least int64) value {
	return bind(field, "size", units.FormatBytes(int64(*field)), func(s string) (T, error) {
		n, err := units.ParseBytes(s)
		switch {
		case err != nil:
			return 0, err
		case n < least:
			return 0, fmt.Errorf("%q is too small; give at least %s", s, units.FormatBytes(least))
		case int64(T(n)) != n:
			return 0, fmt.Errorf("%q is too large for this machine", s)
		}
		return T(n), nil
	})
}

func duration(field *time.Duration) value {
	return bind(field, "duration", units.FormatDuration(*field), units.ParseDuration)
}

// timeout is a duration above zero.
func timeout(field *time.Duration) value {
	return bind(field, "duration", units.FormatDuration(*field), func(s string) (time.Duration, error) {
		d, err := units.ParseDuration(s)
		if err == nil && d == 0 {
			return 0, errors.New(`a timeout cannot be turned off; give a positive duration such as "30s"`)
		}
		return d, err
	})
}

// retention is a duration, or "forever".
func retention(field *time.Duration) value {
	return bind(field, "duration", units.FormatDuration(*field), func(s string) (time.Duration, error) {
		if strings.EqualFold(s, "forever") {
			return broker.Forever, nil
		}
		return units.ParseDuration(s)
	})
}

// choice is one of options, named as it prints, in any letter case.
func choice[T comparable](field *T, kind string, options ...T) value {
	names := make([]string, len(options))
	for i, option := range options {
		names[i] = strings.ToLower(fmt.Sprint(option))
	}
	return bind(field, kind, names[slices.Index(options, *field)], func(s string) (none T, _ error) {
		if i := slices.Index(names, strings.ToLower(s)); i >= 0 {
			return options[i], nil
		}
		return none, fmt.Errorf("%q is not one of %s", s, strings.Join(names, ", "))
	})
}

// redisURL never repeats its text in an error, since it may hold a password.
func redisURL(field *string) value {
	return bind(field, "url", *field, func(s string) (string, error) {
		if s == "" {
			return "", nil
		}
		if u, err := url.Parse(s); err != nil || !slices.Contains([]string{"redis", "rediss", "unix"}, u.Scheme) {
			return "", errors.New("this is not a Redis URL; write redis://[user:password@]host:port[/db], with special characters in the password percent-encoded")
		}
		return s, nil
	})
}

// names is separated by commas.
func names(field *[]string) value {
	return bind(field, namesKind, "", func(s string) (items []string, _ error) {
		for item := range strings.SplitSeq(s, ",") {
			if item = strings.TrimSpace(item); item != "" {
				items = append(items, item)
			}
		}
		return items, nil
	})
}

// words splits at commas and spaces.
func words(s string) []string { return strings.Fields(strings.ReplaceAll(s, ",", " ")) }

// networks is CIDR ranges and single addresses, separated by commas or spaces.
func networks(field *[]netip.Prefix) value {
	return bind(field, networksKind, "", func(s string) (prefixes []netip.Prefix, _ error) {
		for _, item := range words(s) {
			prefix, err := netip.ParsePrefix(item)
			if addr, notAddr := netip.ParseAddr(item); notAddr == nil {
				prefix, err = addr.Prefix(addr.BitLen())
			}
			if err != nil || prefix.Addr().Is4In6() {
				return nil, fmt.Errorf(`%q is not a range such as "10.0.0.0/8" or an address such as "127.0.0.1" or "::1"`, item)
			}
			prefixes = append(prefixes, prefix.Masked())
		}
		return prefixes, nil
	})
}
