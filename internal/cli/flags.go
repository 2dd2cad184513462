package cli

import (
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/eventweir/weir/client"
)

// optional defines a flag that leaves *target nil unless it is given.
func optional[T any](cmd *cobra.Command, target **T, name, usage string, parse func(string) (T, error)) {
	cmd.Flags().Func(name, usage, func(text string) error {
		value, err := parse(text)
		*target = &value
		return err
	})
}

// optionalBool is optional for a flag that needs no argument.
func optionalBool(cmd *cobra.Command, target **bool, name, usage string) {
	cmd.Flags().BoolFunc(name, usage, func(text string) error {
		on, err := strconv.ParseBool(text)
		*target = &on
		return err
	})
}

func parseText(text string) (string, error) { return text, nil }

func parseCount[T int | int32](text string) (T, error) {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, fmt.Errorf("write a whole number from 0 to %d", 1<<31-1)
	}
	return T(n), nil
}

func parseDuration(text string) (d client.Duration, err error) {
	err = d.UnmarshalText([]byte(text))
	return d, err
}

// durationFlag defines a flag that changes *target if it is given.
func durationFlag[D ~int64](cmd *cobra.Command, target *D, name, usage string) {
	cmd.Flags().Func(name, usage, func(text string) error {
		d, err := parseDuration(text)
		*target = D(d)
		return err
	})
}

// parseTime reads RFC 3339, or a duration that counts back from now if sign is
// -1 and forward if it is 1.
func parseTime(text string, sign time.Duration) (time.Time, error) {
	if d, err := parseDuration(text); err == nil && text != "0" && d != client.Forever {
		return time.Now().Add(sign * time.Duration(d)), nil
	}
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return t, fmt.Errorf("%q is not a time such as 2026-03-01T09:30:00Z, nor a duration such as 2h", text)
	}
	return t, nil
}

const startUsage = "a `place`: earliest, latest, a time, or how long ago"

func parseStart(text string) (client.Start, error) {
	if start := client.Start(text); start == client.Earliest || start == client.Latest {
		return start, nil
	}
	t, err := parseTime(text, -1)
	if err != nil {
		return "", fmt.Errorf("%w, nor earliest or latest", err)
	}
	return client.At(t), nil
}

func startFlag(cmd *cobra.Command, target *client.Start, name, usage string) {
	cmd.Flags().Func(name, usage+"; "+startUsage, func(text string) (err error) {
		*target, err = parseStart(text)
		return err
	})
}
