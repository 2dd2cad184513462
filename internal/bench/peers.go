package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/gin-gonic/gin"

	"github.com/eventweir/weir/internal/testweir"
)

// A peer that is a Go library runs as this same program, started again with
// peerVariable naming it. Like Weir, it then shares no heap or scheduler with
// the load generator.
const peerVariable = "BENCH_PEER"

// durability is whether a peer syncs an event before it acknowledges it.
type durability bool

const synced, unsynced durability = true, false

func (d durability) String() string {
	if d == synced {
		return "synced"
	}
	return "unsynced"
}

// peers start a server in the background and return its URL.
var peers = map[string]func() (url string, err error){
	"gin":              startGin,
	"jetstream":        func() (string, error) { return startJetStream(unsynced) },
	"jetstream-synced": func() (string, error) { return startJetStream(synced) },
}

func (r *rig) withPeer(name string, use func(server) error) error {
	return r.with(func(dir string) (*testweir.Process, error) {
		self, err := os.Executable()
		if err != nil {
			return nil, err
		}
		cmd := exec.Command(self)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), peerVariable+"="+name)
		return testweir.Launch(cmd)
	}, use)
}

// runPeerIfAsked returns only if this process is not a peer.
func runPeerIfAsked() {
	start := peers[os.Getenv(peerVariable)]
	if start == nil {
		return
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, os.Interrupt, syscall.SIGTERM)
	url, err := start()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println("listening on", url)
	<-stop
	os.Exit(0)
}

// startGin serves the publish route with a handler that does nothing.
func startGin() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.POST("/v1/topics/:topic/events", func(*gin.Context) {})
	go func() { panic(http.Serve(listener, router)) }()
	return "http://" + listener.Addr().String(), nil
}

// ginEntrant is HTTP alone.
func ginEntrant(s shape) *entrant {
	return &entrant{"gin doing nothing", func(ctx context.Context, r *rig) (rate float64, err error) {
		err = r.withPeer("gin", func(gin server) (err error) {
			connect := func() (client, error) { return dialPublisher(gin.Addr, s, 0) }
			rate, err = r.turn(ctx, sink{connections: s.connections, connect: connect}, 0)
			return err
		})
		return rate, err
	}}
}
