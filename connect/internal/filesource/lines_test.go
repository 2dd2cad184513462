package filesource

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/expect"
	"github.com/eventweir/weir/internal/units"
)

func inUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(byteOrderMark + text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestFilesAsPeopleSaveThemReadLikeCleanOnes(t *testing.T) {
	// In UTF-16, the second line has the bytes of a line break across two characters.
	lines := []string{`{"n": 1.10}`, "[\"\u0a41\u0100\u0a41😀\"]", `{"last": "é"}`}
	clean, windows := strings.Join(lines, "\n")+"\n", strings.Join(lines, "\r\n")+"\r\n"
	for name, text := range map[string]string{
		"clean": clean, "BOM and CRLF": byteOrderMark + windows, "no last line break": strings.TrimSpace(clean),
		"blank lines": "\n \t\r\n" + strings.ReplaceAll(clean, "\n", " \n\n"),
		"UTF-16 LE":   inUTF16(windows, binary.LittleEndian), "UTF-16 BE": inUTF16(clean, binary.BigEndian),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, 0, Definition{Format: formatNDJSON}, "*")
			r.append("whole", text)
			r.expect(lines...)
			for i := range len(text) {
				r.append("slow", text[i:i+1])
				r.drain()
			}
			if r.expect(slices.Concat(lines, lines)...); r.progress.DeadLetters > 0 {
				t.Fatalf("%d dead letters", r.progress.DeadLetters)
			}
		})
	}
}

func TestALastLineWaitsUnlessToldOtherwise(t *testing.T) {
	t.Parallel()
	r := newRig(t, 0, Definition{LastLineAfter: units.Duration(time.Hour)}, "a.log")
	r.append("a.log", "1\n2")
	if r.expect("1"); r.progress.PendingBytes != 1 {
		t.Fatalf("%d bytes are pending", r.progress.PendingBytes)
	}
	expect.NoError(t, os.Chtimes(r.path("a.log"), time.Time{}, time.Now().Add(-2*time.Hour)))
	r.expect("1", "2")
}

func TestBadLinesAreDeadLetteredAndStopNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, 0, Definition{Format: formatNDJSON, Key: "value.k"}, "a.log")
	r.append("a.log", "{\"k\":\"a\"}\n{\"k\":\n\n1 2\n\"caf\xe9\"\n"+strings.Repeat("x", 3*chunkBytes))
	r.drain()
	r.restart()
	r.append("a.log", "xx\n\""+strings.Repeat("y", testMaxEventBytes-10)+"\"\n{\"k\":7}\n")
	r.definition.Key = `type(value) == map ? value.k : "none"`
	r.restart()
	r.expect(`{"k":"a"}`, `{"k":7}`)
	good := r.records("lines")
	if number, _ := good[1].Header("weir_line"); string(good[0].Key) != "a" || string(good[1].Key) != "7" || string(number) != "8" {
		t.Errorf("the events are %+v", good)
	}
	want := []string{"2: it is not one JSON value", "4: it is not one JSON value: more", "5: it is not UTF-8", "6: it is longer than 2000", "7: its event is"}
	dead := r.records("connector.logs.dead")
	if len(dead) != len(want) || string(dead[2].Value) != "\"caf\xe9\"" {
		t.Fatalf("%d dead letters", len(dead))
	}
	for i, letter := range dead {
		got := fmt.Sprintf("%s:%s: %s", letter.Headers[0].Value, letter.Headers[1].Value, letter.Headers[2].Value)
		if !strings.HasPrefix(got, r.path("a.log")+":"+want[i]) {
			t.Errorf("got %q, want %q", got, want[i])
		}
	}
}

func TestOnlyPlainFilesInAllowedDirectoriesAreRead(t *testing.T) {
	t.Parallel()
	r, outside := newRig(t, 0, Definition{}, "*.log", "*/*.log"), t.TempDir()
	expect.NoError(t, os.WriteFile(filepath.Join(outside, "private.log"), []byte("private\n"), 0o600))
	expect.NoError(t, os.Symlink(filepath.Join(outside, "private.log"), r.path("absolute.log")))
	expect.NoError(t, os.Symlink(filepath.Join("..", filepath.Base(outside)), r.path("relative")))
	expect.NoError(t, syscall.Mkfifo(r.path("pipe.log"), 0o600))
	r.append("packed.log", "\x1f\x8b\n")
	r.append("plain.log", "1\n")
	r.expect("1")
	r.expectProblem("absolute.log", "escapes")
	r.expectProblem("relative", "escapes")
	r.expectProblem("pipe.log", "only regular files")
	r.expectProblem("packed.log", "compressed")
	for _, path := range []string{outside + "/*.log", r.dir + "x/a.log", r.dir + "/../a.log", "a.log", r.dir + "/**/a.log", r.dir + "/[a"} {
		d := Definition{Topic: "lines", Paths: []string{path}}
		err := d.Validate()
		if err == nil {
			err = r.kind().Admit(t.Context(), "logs", d, nil)
		}
		expect.Code(t, err, broker.CodeInvalidConfig)
	}
}

func FuzzLinesDoNotDependOnHowTheyArrive(f *testing.F) {
	f.Add([]byte("a\r\n\n\x00\x00b\nmuch too long for the limit that is set here\nc"), uint8(20))
	f.Add([]byte(inUTF16("a\r\n\u0a41\u0100\n", binary.LittleEndian)), uint8(3))
	f.Fuzz(func(t *testing.T, data []byte, cut uint8) {
		split := func(ends ...int) (lines []string) {
			s := splitter{charset: charsetOf(data), maxBytes: 16}
			for _, end := range ends {
				s.data = data[s.Position:end]
				for l, ok := s.next(); ok; l, ok = s.next() {
					lines = append(lines, fmt.Sprintf("%d %d %q %v", l.number, l.position, l.text, l.problem))
				}
			}
			return lines
		}
		if whole, parts := split(len(data)), split(min(int(cut), len(data)), len(data)); !slices.Equal(whole, parts) {
			t.Fatalf("whole: %q\nin parts: %q", whole, parts)
		}
	})
}
