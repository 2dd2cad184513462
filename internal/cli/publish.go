package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/eventweir/weir/internal/cli/input"
)

var formatOfExtension = map[string]string{".csv": "csv", ".tsv": "csv", ".json": "json", ".ndjson": "ndjson", ".jsonl": "ndjson", ".log": "lines"}

func publishCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "publish TOPIC [FILE]", Short: "Publish JSON, NDJSON, lines or CSV from a file or standard input", Args: arguments(1, 2),
		Long: "Publish each JSON value, line or CSV row as an event, in order.\n\n" +
			"A file is checked before any of it is sent. A failure says what was stored and how to go on.",
		Example: "  echo '{\"total\": 10.50}' | weir publish orders --key alice\n" +
			"  weir publish payments payments.csv --key-field account --id-field reference --numbers amount",
	}
	u := &upload{session: newSession(cmd), noted: map[string]bool{}}
	u.opts.RetryFor = 30 * time.Second
	flags := cmd.Flags()
	flags.StringVar(&u.input.Format, "format", "", "json, ndjson, lines or csv (default by the file's name, else json or lines by its start)")
	flags.StringVar(&u.input.Encoding, "encoding", "", "the text's encoding (default UTF-8, UTF-16 or Windows-1252, as found)")
	flags.StringVar(&u.input.KeyField, "key-field", "", "the column or JSON member that is the key")
	flags.StringVar(&u.input.IDField, "id-field", "", "the column or JSON member that is the id, which makes a rerun safe")
	flags.StringVar(&u.input.Delimiter, "delimiter", "", "CSV: a character, or tab (default as in the header)")
	flags.IntVar(&u.input.HeaderLine, "header-line", 0, "CSV: the header's line, if a title is above it")
	flags.StringSliceVar(&u.input.Numbers, "numbers", nil, "CSV: `columns` to store as numbers; the others are strings")
	flags.BoolVar(&u.input.KeepTotals, "keep-totals", false, "CSV: publish rows that begin with Total, which are otherwise refused")
	optionalBool(cmd, &u.input.Envelope, "envelope", "JSON: each object is a whole event, with key, id and value")
	flags.StringVar(&u.key, "key", "", "the key of events that have none")
	flags.StringVar(&u.eventType, "type", "", "the type of events that have none")
	optional(cmd, &u.partition, "partition", "the `number` of the partition to store in, whatever the key", parseCount[int32])
	flags.StringVar(&u.idPrefix, "id-prefix", "", "events without an id get PREFIX-1, PREFIX-2 and so on (default random)")
	flags.UintVar(&u.skip, "skip", 0, "pass over this many events, which an earlier run stored")
	flags.BoolVar(&u.dryRun, "dry-run", false, "write the events as JSON, and publish nothing")
	flags.Func("retry-for", "`duration` for which an outage is waited out (default 30s)", func(text string) error {
		d, err := parseDuration(text)
		u.opts.RetryFor = cmp.Or(time.Duration(d), -1) // to the client, zero is its default
		return err
	})
	cmd.ValidArgsFunction = u.complete(topicNames)
	cmd.RunE = u.run(func(ctx context.Context, args []string) error {
		if err := u.input.Check(); err != nil {
			return usageError{err}
		}
		u.topic, u.name = args[0], "standard input"
		if len(args) == 2 && args[1] != "-" {
			file, err := os.Open(args[1])
			if err != nil {
				return err
			}
			defer file.Close()
			u.in, u.name = file, args[1]
			u.input.Format = cmp.Or(u.input.Format, formatOfExtension[strings.ToLower(filepath.Ext(u.name))])
		}
		if u.dryRun {
			return u.scan(ctx, u.in, func(e numbered) error { return u.writeJSON(e.event) })
		}
		if u.freshPrefix = u.idPrefix == ""; u.freshPrefix {
			u.idPrefix = strings.ToLower(rand.Text()[:16])
		}
		return u.report(u.publish(ctx))
	})
	return cmd
}

// scan calls each for every event of in that is not to be skipped.
func (u *upload) scan(ctx context.Context, in io.Reader, each func(numbered) error) error {
	reader, err := input.NewReader(in, u.input)
	n := uint(1)
	for ; err == nil; n++ {
		var e numbered
		if e.event, e.line, err = reader.Read(); err != nil {
			break
		}
		for _, guess := range reader.Guesses() {
			if !u.noted[guess] {
				u.noted[guess] = true
				notef(u.log, "%s %s.", u.name, guess)
			}
		}
		if e.event.ID == "" && u.idPrefix != "" {
			e.event.ID = fmt.Sprintf("%s-%d", u.idPrefix, n)
		}
		if e.event.Key == nil && u.key != "" {
			e.event.Key = []byte(u.key)
		}
		e.event.Type = cmp.Or(e.event.Type, u.eventType)
		e.event.ToPartition = cmp.Or(u.partition, e.event.ToPartition)
		if ctx.Err() != nil {
			return errInterrupted
		} else if n > u.skip {
			err = each(e)
		}
	}
	if errors.Is(err, io.EOF) {
		if n > u.skip {
			return nil
		}
		err = fmt.Errorf("--skip is %d, but the input has only %s; is it the same input?", u.skip, count(int(n-1), "event"))
	}
	return fmt.Errorf("%s: %w", u.name, err)
}

// check reads a regular file to its end and rewinds it, so that a mistake in it stores nothing.
func (u *upload) check(ctx context.Context) error {
	file, ok := u.in.(*os.File)
	if !ok {
		return nil
	}
	if isTerminal(file) {
		notef(u.log, "Reading events from the terminal; end with Ctrl-D.")
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return err
	}
	start, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	if err := u.scan(ctx, file, func(numbered) error {
		if u.total++; u.total%1024 == 0 {
			u.progress("Checked %d events", u.total)
		}
		return nil
	}); err != nil {
		return err
	}
	_, err = file.Seek(start, io.SeekStart)
	return err
}
