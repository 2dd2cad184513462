package api

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/eventweir/weir/broker/local"
	"github.com/eventweir/weir/internal/testengine"
)

func TestEveryReaderIsToldOfWhatARepairGaveUp(t *testing.T) {
	testengine.LocalOnly(t, "repair")
	store := local.Options{Dir: t.TempDir(), JournalFileBytes: 1 << 20}
	w := start(t, func(s *setup) { s.local = store })
	w.do("PUT /v1/topics/orders", `{"partitions": 1}`).is(201)
	for _, value := range []string{"0", `"doomed"`, "2", `"doomed"`} {
		w.publish("orders", `{"value": `+value+`}`)
	}
	w.stop()
	segment := must(filepath.Glob(filepath.Join(store.Dir, "topics/*/*.log")))[0]
	equal(t, os.WriteFile(segment, bytes.ReplaceAll(must(os.ReadFile(segment)), []byte("doomed"), []byte("DOOMED")), 0o600), nil)
	must(local.Repair(t.Context(), store))

	w = start(t, func(s *setup) { s.local = store })
	first, last := gap{Topic: "orders", From: 1, To: 2}, gap{Topic: "orders", From: 3, To: 4}
	equal(t, fmt.Sprint(w.read("orders", "").Gaps), fmt.Sprint([]gap{first, last}))
	equal(t, fmt.Sprint(w.read("orders", "offset=2").Gaps), fmt.Sprint([]gap{last}))
	equal(t, len(w.read("orders", "max=1").Gaps), 0)

	l := w.listen("start=earliest")
	l.hears("0", `gap {"topic":"orders","partition":0,"from":1,"to":2}`, "2", `gap {"topic":"orders","partition":0,"from":3,"to":4}`)
	w.publish("orders", numbered(4, 5))
	w.reconnect(l).hears("4")
}
