package migrations

import (
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/eventweir/weir/internal/testpg"
)

func TestMain(m *testing.M) { os.Exit(testpg.Main(m)) }

func TestConcurrentRunsApplyEachMigrationOnce(t *testing.T) {
	dsn := testpg.Shared(t).NewDatabase(t)
	var total atomic.Int64
	var runs sync.WaitGroup
	for range 3 {
		runs.Go(func() {
			applied, err := Apply(t.Context(), dsn)
			if err != nil {
				t.Error(err)
			}
			total.Add(int64(len(applied)))
		})
	}
	runs.Wait()
	if all, _ := files.ReadDir("."); total.Load() != int64(len(all)) {
		t.Fatalf("applied %d of %d migrations", total.Load(), len(all))
	}
}

func TestAClashWithAnExistingTableChangesNothing(t *testing.T) {
	dsn := testpg.Shared(t).NewDatabase(t)
	testpg.Exec(t, dsn, "CREATE TABLE transactions AS SELECT 'mine' AS owner")
	if _, err := Apply(t.Context(), dsn); err == nil || !strings.Contains(err.Error(), `"transactions" already exists`) {
		t.Fatalf("got %v", err)
	}
	if !testpg.Value[bool](t, dsn, "SELECT owner = 'mine' AND to_regclass('customers') IS NULL FROM transactions") {
		t.Fatal("the failed migration changed the database")
	}
}

func TestErrorsHoldNoPassword(t *testing.T) {
	addr := testpg.Shared(t).Addr()
	for _, dsn := range []string{
		"postgres://nobody:hunter2@" + addr + "/none",
		"postgres://nobody:hunter2%zz@" + addr + "/none",
		"postgres://" + addr + "/hunter2@" + addr + "/none",
		"password = 'hunter2",
	} {
		if _, err := Apply(t.Context(), dsn); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", dsn, err)
		}
	}
}
