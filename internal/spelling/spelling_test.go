package spelling

import "testing"

func TestAdviceNamesTheNearestOrElseAll(t *testing.T) {
	known := []string{"key", "max_bytes", "topics"}
	for name, want := range map[string]string{
		"kye":      `did you mean "key"?`,
		"KEY":      `did you mean "key"?`,
		"topic":    `did you mean "topics"?`,
		"maxBytes": `did you mean "max_bytes"?`,
		"colour":   "the known ones are key, max_bytes, topics",
		"":         "the known ones are key, max_bytes, topics",
	} {
		if got := Advice(name, known); got != want {
			t.Errorf("Advice(%q) = %s; want %s", name, got, want)
		}
	}
}
