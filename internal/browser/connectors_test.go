package browser

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/eventweir/weir/internal/testpg"
	"github.com/eventweir/weir/internal/testweir"
)

func TestTemplatesCarryAFileToEachSink(t *testing.T) {
	t.Parallel()
	const markup = "<img src=x onerror=alert(1)>"
	logs, archive := t.TempDir(), t.TempDir()
	lines := `{"id": 1, "` + markup + `": true}` + "\nnot JSON\n" + `{"id": "two"}` + "\n"
	check(t, os.WriteFile(filepath.Join(logs, markup+".log"), []byte(lines), 0o600))
	dsn := testpg.Start(t).NewDatabase(t)
	testpg.Exec(t, dsn, `CREATE TABLE orders (id int)`)
	index := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"version": {"number": "8.15.0"}}`)
	}))
	t.Cleanup(index.Close)
	weir := testweir.Start(t, "--file-allow", logs, "--archive-allow", archive, "--push-allow", "127.0.0.0/8")

	b := open(t, weir, "connectors")
	b.hurry()
	add := func(name, template string, pairs ...string) {
		b.click("Connectors")
		b.create("connector", name, template, pairs...)
		b.see("Created " + name)
	}
	add("logs", "File source", "/var/log/shop", logs, "shop.log", "orders", `"text"`, `"ndjson"`)
	add("lake", "Archive sink", "/srv/archive", archive, "5m", "50ms")
	add("replica", "Postgres sink", "postgres://user:password@db.example.com/shop", dsn, `"changes"`, `"append"`)
	add("finder", "Search sink", "https://search.example.com:9200", index.URL, `"orders"`, `"products"`)
	b.see("Indexes products in orders at "+index.URL, "Stale writes 0")

	visit := func(name string, texts ...string) {
		b.click("Connectors")
		b.click(name)
		b.see(texts...)
	}
	visit("logs", "Events 2", "Dead letters 1", markup+".log")
	b.clickOn(`all('.stats a')[0]`)
	b.see("connector.logs.dead", "not JSON")
	visit("lake", "Keeps orders as Parquet", "Latest file topic=orders/date=")
	visit("replica", "Dead letters 1", "they are not stored: "+markup)
	b.clickOn(`all('.stats a')[0]`)
	b.see("connector.replica.dead", `"two"`)
}
