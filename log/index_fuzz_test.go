package log

import (
	"bytes"
	"testing"
)

func FuzzAnIndexEntryIsIntactOnlyAsWritten(f *testing.F) {
	f.Add(entry{offset: 7, arrivalMs: 9, position: 4096}.appendTo(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		data = append(data[:len(data):len(data)], make([]byte, entryBytes)...)[:entryBytes]
		e, intact := parseEntry(data)
		written := e.appendTo(nil)
		if again, ok := parseEntry(written); intact != bytes.Equal(written, data) || !ok || again != e {
			t.Fatalf("%x is %+v (intact: %v), which is written %x", data, e, intact, written)
		}
	})
}
