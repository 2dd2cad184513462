package groups

import (
	"strings"
	"testing"

	"github.com/eventweir/weir/broker"
)

func FuzzAReceiptHasOneSpelling(f *testing.F) {
	f.Add(receipt{epoch: [8]byte{1}, random: [16]byte{0xff, 0xfe}}.String() + "\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		r, err := parseReceipt(text)
		if err != nil && broker.CodeOf(err) != CodeInvalidReceipt {
			t.Fatalf("%q: %v", text, err)
		}
		if err == nil && r.String() != strings.NewReplacer("\r", "", "\n", "").Replace(text) {
			t.Fatalf("%q was read as %s", text, r)
		}
	})
}
