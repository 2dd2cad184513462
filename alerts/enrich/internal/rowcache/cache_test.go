package rowcache

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/eventweir/weir/internal/expect"
)

const keys = 3000

var must = expect.NoError

func keyOf(n int) string { return Key(fmt.Sprintf("%05d", n)) }

// churn writes and deletes runs of keys, long enough to empty whole pages.
func churn(t *testing.T, random *rand.Rand, c *Cache, model map[string][]byte) {
	var changes Changes
	if random.IntN(30) == 0 {
		changes.Clear("t")
		clear(model)
	}
	for range 6 {
		from, deleting, stride := random.IntN(keys), random.IntN(2) == 0, 1+random.IntN(2)
		for n := from; n < min(keys, from+600); n += stride {
			if delete(model, keyOf(n)); !deleting {
				model[keyOf(n)] = fmt.Appendf(nil, "%0*d", random.IntN(200), random.Int())
			}
			changes.Put("t", keyOf(n), model[keyOf(n)])
		}
	}
	must(t, c.Apply(&changes, []byte("mark")))
}

// compare returns the cache's first error, and fails the test on a wrong answer.
func compare(t *testing.T, c *Cache, model map[string][]byte) error {
	t.Helper()
	for n := range keys {
		row, err := c.Get("t", keyOf(n))
		if err != nil {
			return err
		}
		if !bytes.Equal(row, model[keyOf(n)]) {
			t.Fatalf("key %d: got %q, want %q", n, row, model[keyOf(n)])
		}
	}
	return nil
}

func TestCacheAgreesWithAMap(t *testing.T) {
	random, path, model := rand.New(rand.NewPCG(1, 0)), filepath.Join(t.TempDir(), "rows"), map[string][]byte{}
	for range 20 {
		c, err := Open(path, []string{"t"})
		must(t, err)
		for range 1 + random.IntN(8) {
			churn(t, random, c, model)
		}
		must(t, compare(t, c, model))
		if n, err := c.Count("t"); err != nil || n != int64(len(model)) {
			t.Fatalf("counted %d, %v; want %d", n, err, len(model))
		}
		c.Close()
	}
}

func TestDamageIsAnErrorAndNeverAWrongAnswer(t *testing.T) {
	random, path, model := rand.New(rand.NewPCG(2, 0)), filepath.Join(t.TempDir(), "rows"), map[string][]byte{}
	c, err := Open(path, []string{"t"})
	must(t, err)
	churn(t, random, c, model)
	c.Close()
	intact, err := os.ReadFile(path)
	must(t, err)
	used, noticed := len(bytes.TrimRight(intact, "\x00")), 0
	for round := range 100 {
		file, at := bytes.Clone(intact), random.IntN(used)
		switch page := at &^ 4095; round % 4 {
		case 0:
			file[at] ^= 1 << random.IntN(8)
		case 1:
			file[page+random.IntN(64)] ^= 1 << random.IntN(8)
		case 2:
			clear(file[page : page+4096])
		case 3:
			file = file[:page]
		}
		must(t, os.WriteFile(path, file, 0o600))
		c, err := Open(path, []string{"t"})
		must(t, err)
		if c.Mark() == nil || compare(t, c, model) != nil {
			noticed++
		}
		c.Close()
	}
	if noticed < 50 {
		t.Fatalf("only %d kinds of damage mattered", noticed)
	}
}
