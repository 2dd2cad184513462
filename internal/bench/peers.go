package main

import (
	"context"
	"fmt"
	"io"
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
	"gin":              func() (string, error) { return startGin(func(*gin.Context) {}) },
	"gin-answering":    func() (string, error) { return startGin(readAndAnswer) },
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

// startGin serves the publish route.
func startGin(handle gin.HandlerFunc) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.POST("/v1/topics/:topic/events", handle)
	go func() { panic(http.Serve(listener, router)) }()
	return "http://" + listener.Addr().String(), nil
}

var oneResult = []byte(`{"results":[{"id":"` + uniquePlaceholder + `","partition":0,"offset":100000}]}` + "\n")

// readAndAnswer is what any server must do for a publish of one event, less parsing and storing it.
func readAndAnswer(c *gin.Context) {
	_, _ = io.Copy(io.Discard, c.Request.Body)
	c.Data(http.StatusOK, "application/json", oneResult)
}

// ginEntrant is HTTP alone, from a peer whose replies hold so many results.
func ginEntrant(name, peer string, results int) *entrant {
	return &entrant{name, func(ctx context.Context, r *rig) (rate float64, err error) {
		err = r.withPeer(peer, func(gin server) (err error) {
			connect := func() (client, error) { return dialPublisher(gin.Addr, single, results) }
			rate, err = r.turn(ctx, sink{connections: single.connections, connect: connect}, 0)
			return err
		})
		return rate, err
	}}
}
