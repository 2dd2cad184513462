package dedup

import "sync"

// arguments builds a Redis command of many short strings in memory that it
// reuses. go-redis takes each as an interface value, which a pointer can be
// without an allocation of its own.
type arguments struct {
	list    []any
	text    []byte // the short strings, end to end
	pieces  []piece
	strings []string
}

var spareArguments = sync.Pool{New: func() any { return new(arguments) }}

// piece is a short string: its index in list, and where it ends in text.
type piece struct{ index, end int }

func (a *arguments) reset(first ...any) {
	a.list, a.text, a.pieces = append(a.list[:0], first...), a.text[:0], a.pieces[:0]
}

func (a *arguments) add(values ...any) { a.list = append(a.list, values...) }

// addText takes a.text with one more argument appended to it.
func (a *arguments) addText(grown []byte) {
	a.text, a.pieces = grown, append(a.pieces, piece{len(a.list), len(grown)})
	a.list = append(a.list, nil)
}

// finish returns the command, which is valid until the next reset.
func (a *arguments) finish() []any {
	a.strings = append(a.strings[:0], make([]string, len(a.pieces))...)
	text, from := string(a.text), 0
	for i, p := range a.pieces {
		a.strings[i], from = text[from:p.end], p.end
		a.list[p.index] = &a.strings[i]
	}
	return a.list
}
