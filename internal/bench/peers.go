package main

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"strconv"
	"syscall"

	"github.com/gin-gonic/gin"
	natsserver "github.com/nats-io/nats-server/v2/server"

	"github.com/eventweir/weir/internal/testweir"
)

// A peer that is a Go library runs as this same program, started again with
// peerVariable naming it. Like Weir, it then shares no heap or scheduler with
// the load generator.
const peerVariable = "BENCH_PEER"

// peers start a server in the background and return its URL.
var peers = map[string]func() (url string, err error){
	"gin":       startGin,
	"jetstream": startJetStream,
}

func (r *rig) withPeer(name string, use func(*testweir.Process) error) error {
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

// startJetStream leaves syncing at its default, which is not before the reply.
func startJetStream() (string, error) {
	server, err := natsserver.NewServer(&natsserver.Options{
		Host: "127.0.0.1", Port: natsserver.RANDOM_PORT, JetStream: true, StoreDir: "store", NoSigs: true,
	})
	if err != nil {
		return "", err
	}
	server.Start()
	if !server.ReadyForConnections(replyTimeout) {
		return "", errors.New("NATS did not become ready")
	}
	return server.ClientURL(), nil
}

// withRedis calls use with the URL of a new Redis that saves nothing.
func (r *rig) withRedis(use func(url string) error) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0") // Redis cannot pick a port itself
	if err != nil {
		return err
	}
	free := listener.Addr().(*net.TCPAddr)
	if err := listener.Close(); err != nil {
		return err
	}
	return r.with(func(dir string) (*testweir.Process, error) {
		cmd := exec.Command("redis-server", "--bind", "127.0.0.1", "--port", strconv.Itoa(free.Port), "--dir", dir, "--save", "")
		return testweir.LaunchUntil(cmd, regexp.MustCompile("Ready to accept connections"))
	}, func(*testweir.Process) error { return use("redis://" + free.String()) })
}
