package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/eventweir/weir/internal/testbank"
	"github.com/eventweir/weir/internal/testengine"
	"github.com/eventweir/weir/internal/testkafka"
	"github.com/eventweir/weir/internal/testpg"
	"github.com/eventweir/weir/internal/testredis"
	"github.com/eventweir/weir/internal/testweir"
)

func clusterFlags(t *testing.T) []string { return testengine.ClusterFlags(t, 6) }

// reporting returns the gateway whose metrics hold a line, which for a group or a job is its owner.
func reporting(t *testing.T, gateways []*testweir.Server, line string) (owner *testweir.Server) {
	t.Helper()
	waitFor(t, "a gateway to report "+line, func() bool {
		for _, g := range gateways {
			if g.Process() != nil && strings.Contains(watched{g, t}.send(http.StatusOK, "GET /metrics", ""), line) {
				owner = g
			}
		}
		return owner != nil
	})
	return owner
}

func TestThreeGatewaysInTurnLoseAndDoubleNothingThroughAKill(t *testing.T) {
	t.Parallel()
	front, gateways := testweir.StartGateways(t, 3, clusterFlags(t)...)
	var owner *testweir.Server
	runLoad(t, front, []func(){
		func() { owner = reporting(t, gateways, `weir_group_leases{group="`+loadGroup+`"}`); owner.Kill() },
		func() { owner.Restart() },
		func() { check(t, gateways[0].Process().Stop()); gateways[0].Kill() },
	})
}

func TestGatewaysWithoutAShardServeEverythingOverTLSAndSASL(t *testing.T) {
	t.Parallel()
	dir, roots := t.TempDir(), x509.NewCertPool()
	writeNumberedCertificate(t, dir, 1, roots)
	cert, key := filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	pair, err := tls.LoadX509KeyPair(cert, key)
	check(t, err)
	kafka := testkafka.StartFake(t, kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", "weir", "kafkas-password"),
		kfake.TLS(&tls.Config{Certificates: []tls.Certificate{pair}, ClientCAs: roots, ClientAuth: tls.RequireAndVerifyClientCert}))
	flags := []string{
		"--kafka", strings.Join(kafka.Brokers, ","), "--redis", testredis.Start(t).URL(), "--kafka-shards=1", "--admin-token", plantedAdminToken,
		"--kafka-ca", cert, "--kafka-cert", cert, "--kafka-key", key, "--kafka-sasl=scram-sha-512", "--kafka-user=weir", "--kafka-password=kafkas-password",
	}
	_, gateways := testweir.StartGateways(t, 2, flags...)

	for i, g := range gateways {
		w, admin, name := watched{g, t}, "Authorization: Bearer "+plantedAdminToken, fmt.Sprint("t", i)
		w.send(200, "GET /readyz", "")
		w.send(201, "PUT /v1/topics/"+name, `{"partitions": 1}`, admin)
		w.send(200, "POST /registry/subjects/"+name+"/versions", `{"schema": "\"long\""}`, admin)
		w.send(404, "GET /v1/backup", "", admin)
		var issued struct{ Token string }
		check(t, json.Unmarshal([]byte(w.send(201, "POST /v1/tokens", `{"name": "`+name+`", "publish": ["*"], "consume": ["*"], "groups": ["*"]}`, admin)), &issued))
		holder := "Authorization: Bearer " + issued.Token
		w.send(200, "POST /v1/topics/"+name+"/events", `{"value": "paid"}`, holder)
		w.send(403, "DELETE /v1/topics/"+name, "", holder)
		if polled := w.send(200, "POST /v1/groups/"+name+"/poll?topics="+name, "", holder); !strings.Contains(polled, `"paid"`) {
			t.Errorf("gateway %d delivered %s", i, polled)
		}
		if log := w.send(200, "GET /v1/audit", "", admin); strings.Count(log, `"status":403`) != i+1 {
			t.Errorf("after a refusal at gateway %d, the audit log is %s", i, log)
		}
		if strings.Contains(g.Process().Stderr(), "kafkas-password") {
			t.Error("the log holds Kafka's password")
		}
	}
}

func TestMyBankAlertsExactlyOnceWhileItsGatewaysArePausedAndKilled(t *testing.T) {
	t.Parallel()
	dsn := migrateBank(t, testpg.Shared(t))
	testpg.Exec(t, dsn, testbank.Bank{}.SetUpSQL())
	front, gateways := testweir.StartGateways(t, 3, append(clusterFlags(t), bankFlag(t, dsn))...)
	t.Cleanup(func() { _ = front.Call(http.MethodDelete, "/v1/sources/bank", nil, nil) }) // its slot is on a shared server
	awaitJob(t, front, "sources/bank", "streaming")
	traffic := startBankTraffic(t, dsn, front)
	traffic.awaitAlerts(t)

	// A paused gateway keeps its replication connection, and so the slot.
	resume := reporting(t, gateways, `weir_job_state{kind="source",name="bank",state="streaming"} 1`).Pause()
	reporting(t, gateways, `weir_job_state{kind="source",name="bank",state="streaming"} 1`)
	traffic.awaitAlerts(t)
	resume()
	for _, job := range []string{`kind="enricher",name="payments"`, `kind="rule",name="high-value"`} {
		traffic.awaitAlerts(t)
		owner := reporting(t, gateways, `weir_job_state{`+job+`,state="streaming"} 1`)
		owner.Restart()
	}
	traffic.awaitAlerts(t)
	traffic.stop()

	testpg.Exec(t, dsn, `INSERT INTO customers VALUES (0, 'the last change')`)
	awaitReplica(t, front, dsn)
	awaitDrained(t, front, "enricher.payments", "alerts.high-value")
	checkAlerts(t, front, testpg.Value[[]string](t, dsn, `SELECT array_agg(alert) FROM due`)...)
}
