package demo

import (
	"os/exec"
	"testing"

	"github.com/jackc/pgx/v5"
)

func TestEveryFormOfDSNIsPointedAtTheDemosDatabase(t *testing.T) {
	for _, dsn := range []string{
		"postgres://ann:a%20b@db.example.com/real",
		"postgresql://ann:a%20b@db.example.com",
		"postgres://ann@db.example.com/real?dbname=real&password=a%20b",
		"host=db.example.com user=ann password='a b' dbname=real",
		"host=db.example.com user=ann password='a b'",
	} {
		pointed, err := withDatabase(dsn, "scratch")
		if err != nil {
			t.Fatalf("%s: %v", dsn, err)
		}
		if c, err := pgx.ParseConfig(pointed); err != nil || c.Database != "scratch" || c.User != "ann" || c.Password != "a b" {
			t.Errorf("%s became %s: %v", dsn, pointed, err)
		}
	}
	// An empty last value would swallow whatever is appended.
	if pointed, err := withDatabase("dbname=real password=", "scratch"); err == nil {
		t.Errorf("accepted %s", pointed)
	}
}

func TestAnAlertIsOneExactLine(t *testing.T) {
	for want, a := range map[string]alert{
		"ALERT  Alice Example           -900.00 EUR  (threshold 500.00, transaction 7)":      {1, 7, "-900.0000", "EUR", "500.0000", 0},
		"ALERT  Customer 99              10.001 \uFFFD\uFFFD  (threshold 10, transaction 8)": {99, 8, "10.0010", "\x1b\n", "10", 0},
	} {
		if got := a.String(); got != want {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	}
}

func TestAQuotedWordSurvivesTheShell(t *testing.T) {
	for _, word := range []string{"plain", "", "o'brien", "two words", "$HOME"} {
		if got, err := exec.Command("sh", "-c", "printf %s "+shellQuote(word)).Output(); err != nil || string(got) != word {
			t.Errorf("%q came back as %q: %v", word, got, err)
		}
	}
}
