package enrich

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/disk/simdisk"
)

func TestOutputIsTheInputWithItsJoins(t *testing.T) {
	f := setUp(t)
	f.put(payments())
	in := changeTo("transactions", "c", "9", `{"account_id":1,"amount":1.10,"big":123456789012345678901234567890}`, `"joins":{"earlier":1}`)
	in.ID, in.Type, in.Headers = "a", "create", []broker.Header{{Name: "h", Value: []byte("v")}}
	f.publish(changeTo("accounts", "r", "1", `{"limit":5.00}`), in)
	f.drain()
	want := f.read("in")[1].Event
	want.Value = []byte(`{"op":"c","after":{"account_id":1,"amount":1.10,"big":123456789012345678901234567890},` +
		`"source":{"schema":"public","table":"transactions"},"joins":{"earlier":1,"account":{"limit":5.00}}}`)
	if got := f.read("out"); len(got) != 1 || !reflect.DeepEqual(got[0].Event, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
	f.await("progress", func() bool { p := f.status().Progress; return p.Enriched == 1 && p.Rows["public.accounts"] == 1 })
}

func TestKeyMoveKeepsUnchangedColumnsAcrossALostCache(t *testing.T) {
	f := setUp(t)
	f.put(payments())
	f.publish(
		changeTo("accounts", "c", "1", `{"n":1,"big":"toast"}`),
		changeTo("accounts", "u", "1", `{"n":2}`, `"unchanged":["big"]`), payment(1),
		changeTo("accounts", "d", "1", `null`))
	f.drain()
	f.reboot(func() { f.must(os.RemoveAll(f.dir)) })
	f.publish(changeTo("accounts", "c", "2", `{"n":3}`, `"moved":true`, `"unchanged":["big"]`), payment(1), payment(2))
	f.wantJoins(`{"account":{"n":2,"big":"toast"}}`, noAccount, `{"account":{"n":3,"big":"toast"}}`)
}

func TestKeysMatchHoweverTheyAreEscapedOrLong(t *testing.T) {
	f := setUp(t)
	f.put(Definition{Input: "in", Output: "out", Filter: "has(value.id)", Joins: joining(Join{Table: "public.t"}).Joins})
	long := strings.Repeat("x", 40_000)
	f.publish(changeTo("t", "c", `[7,"\u003c\u0008`+"\u2028"+`"]`, `{"n":1}`), changeTo("t", "c", long, `{"n":2}`),
		changeTo("t", "c", ``, `{"n":3}`), changeTo("t", "c", `1.50`, `{"n":4}`), changeTo("t", "c", `null`, `{"n":5}`))
	f.ask(`[7, "<\b\u2028"]`, `"`+long+`"`, `""`, `1.50`, `null`)
	f.wantJoins(`{"row":{"n":1}}`, `{"row":{"n":2}}`, `{"row":{"n":3}}`, `{"row":{"n":4}}`, `{"row":null}`)
}

func TestMissingRowsGoAsConfigured(t *testing.T) {
	f := setUp(t)
	d := payments(Join{Name: "owner", Table: "public.customers", Key: "value.joins.account.owner", Missing: MissingDrop})
	d.Joins[0].Missing = MissingDeadLetter
	f.put(d)
	f.publish(payment(1), account(2, "ownerless"), payment(2))
	f.wantJoins()
	f.wantDead(`join "account": there is no row with the key 1`)

	f.publish(changeTo("customers", "c", "7", `{}`), changeTo("accounts", "c", "1", `{"owner":7}`))
	f.drain()
	_, err := f.groups.Redrive(t.Context(), group, 0)
	f.must(err)
	f.wantJoins(`{"account":{"owner":7},"owner":{}}`)
}

func TestBadEventsAreDeadLetteredAndStopNothing(t *testing.T) {
	f := setUp(t)
	d := payments()
	d.Filter, d.Joins[0].Key = `!text.contains("accounts") && value.?n.orValue(1) > 0`, "value.after.account_id + 0"
	f.put(d)
	f.publish(
		account(1, "a"), account(2, "b"),
		event("k", `not JSON`), event("k", `{"n":"text"}`), event("k", `{"after":{"account_id":"x"}}`), event("k", `{"joins":1}`),
		changeTo("accounts", "u", "2", `17`), payment(2),
		changeTo("accounts", "u", "3", `{}`, `"unchanged":["big"]`), payment(3),
		payment(1), account(2, "mended"), payment(2))
	f.wantJoins(joined("a"), joined("mended"))
	f.wantDead("not a JSON object", "filter: no such overload", "key: no such overload", "already has a member",
		"is unreadable", "its change at offset 6 was unreadable", "never seen")
}

// bank is the oracle: it makes random changes and knows each payment's joins.
type bank struct {
	*rand.Rand
	rows map[string]map[string]string
	want []string
}

func (b *bank) set(table, key, row string) broker.Event {
	if b.rows[table] == nil {
		b.rows[table] = map[string]string{}
	}
	switch n := b.IntN(200); {
	case n == 0:
		clear(b.rows[table])
		return changeTo(table, "t", "", "null")
	case n < 30:
		delete(b.rows[table], key)
		return changeTo(table, "d", key, "null")
	}
	b.rows[table][key] = row
	return changeTo(table, "u", key, row)
}

func (b *bank) next() broker.Event {
	const ids = 30
	id := b.IntN(ids)
	switch b.IntN(5) {
	case 0:
		return b.set("accounts", fmt.Sprint(id), fmt.Sprintf(`{"customer_id":%d}`, b.IntN(ids)))
	case 1:
		return b.set("customers", fmt.Sprint(id), fmt.Sprintf(`{"id":%d,"name":"%0100d"}`, id, b.Int()))
	case 2:
		return b.set("alert_thresholds", fmt.Sprintf(`[%d,"EUR"]`, id), fmt.Sprintf(`{"amount":"%d.00"}`, b.Int()))
	}
	found := [3]string{"null", "null", "null"}
	if row, ok := b.rows["accounts"][fmt.Sprint(id)]; ok {
		found[0] = row
		owner := strings.TrimSuffix(strings.TrimPrefix(row, `{"customer_id":`), "}")
		if row, ok := b.rows["customers"][owner]; ok {
			found[1] = row
			if row, ok := b.rows["alert_thresholds"][`[`+owner+`,"EUR"]`]; ok {
				found[2] = row
			}
		}
	}
	b.want = append(b.want, fmt.Sprintf(`{"account":%s,"customer":%s,"threshold":%s}`, found[0], found[1], found[2]))
	return payment(id)
}

func (b *bank) traffic(n int) (events []broker.Event) {
	for range n {
		events = append(events, b.next())
	}
	return events
}

func newBank(seed uint64) *bank {
	return &bank{Rand: rand.New(rand.NewPCG(seed, 0)), rows: map[string]map[string]string{}}
}

func TestJoinsAreExactHoweverFarTheEnricherLags(t *testing.T) {
	f, b := setUp(t), newBank(1)
	f.publish(b.traffic(3 * maxBatchEvents)...)
	f.put(myBank())
	f.wantJoins(b.want...)
}

func TestEachEventIsEnrichedOnceAcrossPowerCutsAndSpoiledCaches(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f, b := setUpOn(t, simdisk.New(seed), "data"), newBank(seed)
			f.put(myBank())
			var older []byte
			for range 8 {
				f.publish(b.traffic(200)...)
				f.drain()
				f.publish(b.traffic(200)...)
				f.disk.FailAt(b.IntN(3), simdisk.ErrOff)
				for deadline := time.Now().Add(50 * time.Millisecond); !f.disk.Off() && time.Now().Before(deadline); {
					time.Sleep(time.Millisecond)
				}
				f.reboot(func() {
					file, _ := os.ReadFile(f.cachePath())
					spoiled := append([]byte{}, file...)
					switch b.IntN(5) {
					case 0:
						spoiled = nil
					case 1:
						spoiled = older
					case 2:
						spoiled = spoiled[:len(spoiled)/3]
					case 3:
						spoiled = []byte(strings.ReplaceAll(string(file), "=1", "=0"))
					}
					older = file
					f.must(os.WriteFile(f.cachePath(), spoiled, 0o600))
				})
			}
			f.wantJoins(b.want...)
			f.wantDead()
		})
	}
}

func TestCacheMayBeDestroyedWhileInUse(t *testing.T) {
	f := setUp(t)
	f.put(payments())
	f.publish(account(1, "a"))
	f.drain()
	f.retry() // which writes the file
	f.publish(payment(1))
	f.drain()
	f.expireInput()
	f.must(os.Truncate(f.cachePath(), 0))
	f.publish(payment(1))
	f.wantJoins(joined("a"), joined("a"))
}

func TestTransactionsInTheInputLeaveNoGap(t *testing.T) {
	f := setUp(t)
	write := func(commit bool, events ...broker.Event) {
		txn, err := f.engine.Begin(t.Context(), broker.TxnSpec{})
		f.must(err)
		_, err = f.engine.Commit(t.Context(), broker.Commit{Txn: txn.ID, End: commit, Appends: f.appendsTo("in", events)})
		f.must(err)
		if !commit {
			f.must(f.engine.Abort(t.Context(), txn.ID))
		}
	}
	write(true, account(1, "a"))
	write(false, account(1, "aborted"))
	write(true, payment(1))
	f.put(payments())
	f.wantJoins(joined("a"))
	f.await("the tables to pass the last marker", func() bool {
		var at checkpoint
		stored, err := f.engine.State(t.Context(), checkpointKey("e"))
		f.must(err)
		f.must(json.Unmarshal(stored[0].Value, &at))
		bounds, err := f.engine.Bounds(t.Context(), at.Input)
		return err == nil && at.Next == bounds[0].End
	})
	f.expireInput()
	f.publish(payment(1))
	f.wantJoins(joined("a"), joined("a"))
}
