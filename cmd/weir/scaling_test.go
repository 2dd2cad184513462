package main

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/eventweir/weir/internal/testkafka"
	"github.com/eventweir/weir/internal/testredis"
	"github.com/eventweir/weir/internal/testweir"
)

// readKubernetes returns the containers of examples/kubernetes.yaml, with composeToken for each secret.
func readKubernetes(t *testing.T) map[string]composeService {
	t.Helper()
	content, err := os.ReadFile("../../examples/kubernetes.yaml")
	check(t, err)
	type container struct {
		Name string
		Args []string
		Env  []struct {
			Name  string
			Value *string
		}
	}
	services := map[string]composeService{}
	for objects := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var object struct {
			Spec struct {
				Template struct {
					Spec struct{ Containers []container }
				}
			}
		}
		err := objects.Decode(&object)
		if err == io.EOF { //nolint:errorlint // the decoder returns it bare
			return services
		}
		check(t, err)
		for _, c := range object.Spec.Template.Spec.Containers {
			s := composeService{Command: c.Args, Environment: map[string]string{}}
			for _, variable := range c.Env {
				if s.Environment[variable.Name] = composeToken; variable.Value != nil {
					s.Environment[variable.Name] = *variable.Value
				}
			}
			services[c.Name] = s
		}
	}
}

func TestTheGatewaysOfComposeAndKubernetesShareTheirIDs(t *testing.T) {
	t.Parallel()
	compose, kubernetes := readCompose(t), readKubernetes(t)
	kafka := strings.Join(testkafka.Start(t).Brokers, ",")
	redis := testredis.Start(t, kubernetes["redis"].Command[1:]...)
	start := func(s composeService, fromTo ...string) *testweir.Process {
		serve := exec.Command(testweir.Binary(t), s.Command...)
		serve.Dir = t.TempDir()
		serve.Env = relocate(t, s.environ(), append(fromTo, s.Environment["WEIR_KAFKA"], kafka, "//redis:6379", "//"+redis.Addr(), "0.0.0.0:8080", "127.0.0.1:0")...)
		weir, err := testweir.Launch(serve)
		check(t, err)
		t.Cleanup(weir.Kill)
		return weir
	}
	first, second := start(compose["gateway-2"]), start(kubernetes["weir"], "=:8081", "=127.0.0.1:0")
	compose["gateway-2"].requireHealthy(t, "127.0.0.1:8080", first.Addr)

	for i, weir := range []*testweir.Process{first, second} {
		reply, err := exec.Command("curl", "--silent", "--fail-with-body", "--oauth2-bearer", composeToken,
			weir.Addr+"/v1/topics/orders/events", "-d", `{"id": "order-1", "value": 1}`).Output()
		if err != nil || bytes.Contains(reply, []byte(`"duplicate":true`)) != (i == 1) {
			t.Fatalf("gateway %d answered %s (%v)", i+1, reply, err)
		}
	}
}
