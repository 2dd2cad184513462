package testredis

import (
	"net"
	"testing"
)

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

func TestAKilledServerRefusesConnections(t *testing.T) {
	s := Start(t)
	s.Kill()
	if conn, err := net.Dial("tcp", s.Addr()); err == nil {
		_ = conn.Close()
		t.Fatal("whatever keeps its port also answers")
	}
}
