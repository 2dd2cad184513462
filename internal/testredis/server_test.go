package testredis

import "testing"

func TestRestartKeepsOnlyWhatWasSaved(t *testing.T) {
	s := Start(t)
	s.Do("SET", "saved", "yes")
	s.Save()
	s.Do("SET", "unsaved", "yes")
	s.Restart()
	if saved, unsaved := s.Do("GET", "saved"), s.Do("GET", "unsaved"); saved != "yes" || unsaved != "" {
		t.Fatalf("after a restart: saved = %q, unsaved = %q", saved, unsaved)
	}
	s.FlushAll()
	if n := s.Do("DBSIZE"); n != "0" {
		t.Fatalf("%s keys after FlushAll", n)
	}
}
