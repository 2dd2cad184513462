package alerts

import "testing"

func FuzzBookmarkSurvivesFormatting(f *testing.F) {
	f.Add(bookmark{Before: 7}.String())
	f.Fuzz(func(t *testing.T, text string) {
		if b, ok := parseBookmark(text); ok {
			if again, ok := parseBookmark(b.String()); !ok || again != b || len(text) < len(b.String()) {
				t.Fatalf("%q is %#v, and then %#v", text, b, again)
			}
		}
	})
}
