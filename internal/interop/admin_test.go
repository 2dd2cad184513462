package interop

import (
	"net/http"
	"strings"
	"testing"
)

// administered is what a client saw as it created a topic with 2 partitions, grew it to 3, set
// its retention to 2 hours and had LogAppendTime refused; looked at a group, and deleted the
// records that it had read in the topic of the same name; and deleted the group and the new topic.
type administered struct {
	Partitions  int
	RetentionMs string
	Refusal     string
	Listed      bool
	State       string
	Committed   int64
}

func TestTopicsAndGroupsAreAdministered(t *testing.T) {
	t.Parallel()
	w := start(t)
	for name, c := range map[string]struct {
		administer func(t *testing.T, to target, topic, group string) administered
		refusal    string
	}{
		"franz-go": {administerWithFranz, "message.timestamp.type"},
		"sarama":   {administerWithSarama, "message.timestamp.type"},
		"kafkajs":  {administerWithJS, "INVALID_CONFIG"}, // it drops the message
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w.publish(t, name, []record{{Value: new("a")}, {Value: new("b")}, {Value: new("c")}})
			must(t, w.Call(http.MethodPost, "/v1/groups/"+name+"/poll?max=2&commit=auto&lease=1ms&topics="+name, nil, nil))

			got := c.administer(t, w.target, "made-by-"+name, name)
			if strings.Contains(got.Refusal, c.refusal) {
				got.Refusal = "as expected"
			}
			same(t, "seen", got, administered{Partitions: 3, RetentionMs: "7200000", Refusal: "as expected", Listed: true, State: "Empty", Committed: 2})
			var trimmed struct{ Offsets []struct{ Start int64 } }
			must(t, w.Call(http.MethodGet, "/v1/topics/"+name, nil, &trimmed))
			same(t, "the start of the trimmed partition", trimmed.Offsets[0].Start, 2)
			for _, path := range []string{"/v1/groups/" + name, "/v1/topics/made-by-" + name} {
				if err := w.Call(http.MethodGet, path, nil, nil); err == nil || !strings.HasPrefix(err.Error(), "404") {
					t.Errorf("GET %s: %v", path, err)
				}
			}
		})
	}
}
