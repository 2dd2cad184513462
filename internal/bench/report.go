package main

import (
	"errors"
	"fmt"
	"io"
	"text/tabwriter"
)

// row is one figure of Weir's, as a ratio to a baseline in the same unit.
type row struct {
	what           string
	weir, baseline float64
	unit           unit
	against        string // what the baseline is
	target         target
}

// withoutKafka stands for a figure of Kafka's when no broker was given.
const withoutKafka = -1

type unit struct {
	name     string
	decimals int
}

var (
	eventsPerSecond = unit{"events/s", 0}
	milliseconds    = unit{"ms", 2}
	microseconds    = unit{"µs", 0}
	megabytes       = unit{"MB", 1}
)

func (u unit) format(x float64) string {
	if x == withoutKafka {
		return "-"
	}
	return fmt.Sprintf("%.*f %s", u.decimals, x, u.name)
}

// target judges a ratio. The zero target marks a row that only informs.
type target struct {
	text string
	met  func(ratio float64) bool
}

func atLeast(bound float64) target {
	return target{fmt.Sprintf(">= %.2f", bound), func(ratio float64) bool { return ratio >= bound }}
}

func atMost(bound float64) target {
	return target{fmt.Sprintf("<= %.2f", bound), func(ratio float64) bool { return ratio <= bound }}
}

func under(bound float64) target {
	return target{fmt.Sprintf("< %.2f", bound), func(ratio float64) bool { return ratio < bound }}
}

// report prints the rows as a table, and fails unless each meets its target.
func report(w io.Writer, rows []row) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "MEASURE\tWEIR\tAGAINST\t\tRATIO\tTARGET\t")
	missed, unjudged := 0, 0
	for _, r := range rows {
		if r.baseline == withoutKafka {
			fmt.Fprintf(table, "%s\t%s\t%s\t-\t-\t%s\tNOT MEASURED: needs -kafka\n", r.what, r.unit.format(r.weir), r.against, r.target.text)
			if r.target.met != nil {
				unjudged++
			}
			continue
		}
		ratio, verdict := r.weir/r.baseline, ""
		switch {
		case r.target.met == nil:
		case r.baseline > 0 && r.target.met(ratio):
			verdict = "ok"
		default:
			verdict = "MISSED"
			missed++
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%.2f\t%s\t%s\n",
			r.what, r.unit.format(r.weir), r.against, r.unit.format(r.baseline), ratio, r.target.text, verdict)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	var failures []error
	if missed > 0 {
		failures = append(failures, fmt.Errorf("missed %d of the targets", missed))
	}
	if unjudged > 0 {
		failures = append(failures, fmt.Errorf("could not judge %d of the targets without a Kafka broker; give one with -kafka host:port", unjudged))
	}
	return errors.Join(failures...)
}
