package testpg

import (
	"os"
	"testing"
)

func TestMain(m *testing.M) { os.Exit(Main(m)) }

func TestRowsSurviveACrash(t *testing.T) {
	s := Start(t, "work_mem=7MB")
	dsn := s.NewDatabase(t)
	Exec(t, dsn, "CREATE TABLE t AS SELECT 42 AS n")
	s.Stop(Immediate)
	s.Restart()
	if got := Value[string](t, dsn, "SELECT n || ' ' || current_setting('work_mem') FROM t"); got != "42 7MB" {
		t.Fatalf("got %q", got)
	}
}

func TestSlotsOnTheSharedServerEndWithTheirTest(t *testing.T) {
	for range 2 {
		t.Run("same name", func(t *testing.T) {
			Exec(t, Shared(t).NewDatabase(t), "SELECT pg_create_logical_replication_slot('s', 'pgoutput')")
		})
	}
}
