package demo

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// alert is the value of an event in a topic of alerts.
type alert struct {
	CustomerID    int64  `json:"customer_id"`
	TransactionID int64  `json:"transaction_id"`
	Amount        string `json:"amount"`
	Currency      string `json:"currency"`
	Threshold     string `json:"threshold"`
	Count         int64  `json:"count"` // of a window
}

func (a alert) String() string {
	name := fmt.Sprint("Customer ", a.CustomerID)
	if i := slices.IndexFunc(customers, func(c customer) bool { return c.id == a.CustomerID }); i >= 0 {
		name = customers[i].name
	}
	label, news := "ALERT", fmt.Sprintf("%12s %s", trimZeros(a.Amount), a.Currency)
	switch {
	case a.Amount == "":
		label, news = "BURST", fmt.Sprintf("%12d transactions in 10 minutes", a.Count)
	case a.Count > 0:
		label, news = "LIMIT", fmt.Sprintf("%12s %s spent today", trimZeros(strings.TrimPrefix(a.Amount, "-")), a.Currency)
	}
	return printable(fmt.Sprintf("%s  %-18s %s  (threshold %s, transaction %d)", label, name, news, trimZeros(a.Threshold), a.TransactionID))
}

// trimZeros drops zeros beyond the second decimal place, and never rounds.
func trimZeros(amount string) string {
	whole, fraction, _ := strings.Cut(amount, ".")
	if len(fraction) <= 2 {
		return amount
	}
	return whole + "." + fraction[:2] + strings.TrimRight(fraction[2:], "0")
}

// printable keeps text from the database from controlling the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

// hints says what is running and what to try. Each command is one line, for pasting.
func hints(url string, db *database, rate int) string {
	var text strings.Builder
	say := func(format string, args ...any) { fmt.Fprintf(&text, format+"\n", args...) }
	you := customers[0]

	say("\nWeir is listening on %s and following MyBank's database.", url)
	say("Each customer gets an alert for a transaction at or above their own threshold:\n")
	for _, c := range customers {
		say("  %d  %-18s %5d %s", c.id, c.name, c.threshold, c.currency)
	}
	say("\nMore than 5 transactions in 10 minutes alert too, once.")
	if rate > 0 {
		say("\nAll but %s make transactions, %d a second between them.", you.name, rate)
	}
	say("\nIn another terminal, spend 900 %s as %s:", you.currency, you.name)
	say(`  %s -c "INSERT INTO transactions (account_id, amount, currency) VALUES (%d, -900, '%s')"`, db.psql(), you.id, you.currency)
	say("Raise that threshold, and the same payment no longer alerts:")
	say(`  curl -X PUT %s/v1/customers/%d/thresholds/%s -d '{"amount": "1000.00"}'`, url, you.id, you.currency)
	say("List that customer's alerts:")
	say("  curl %s/v1/customers/%d/alerts", url, you.id)
	say("Set a daily limit, and the payment that takes today's spending above it alerts:")
	say(`  curl -X PUT '%s/v1/customers/%d/thresholds/%s?rule=daily-spend' -d '{"amount": "2000.00"}'`, url, you.id, you.currency)
	say("See how far capture lags:")
	say("  curl %s/v1/sources/bank", url)
	say("Open the console at %[1]s, or explore the API at %[1]s/docs\n", url)
	if db.private == nil {
		say("If the demo is killed, run `DROP DATABASE %s`: its replication slot holds WAL.", db.name)
	}
	say("Ctrl-C stops the demo and deletes all that it made.\n")
	return text.String()
}

// shellQuote makes one word of text for a POSIX shell.
func shellQuote(text string) string {
	isSpecial := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-./:", r)
	}
	if text != "" && !strings.ContainsFunc(text, isSpecial) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
