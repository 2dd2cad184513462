package kafkawire

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestTooNewApiVersionsIsAnsweredInVersion0(t *testing.T) {
	t.Parallel()
	w := start(t).dial()
	w.send(&kmsg.ApiVersionsRequest{Version: 99})
	refused := receive[*kmsg.ApiVersionsResponse](w, &kmsg.ApiVersionsRequest{Version: 0})
	wantCode(t, "version 99", refused.ErrorCode, kerr.UnsupportedVersion)

	// The header of the flexible version has no tagged fields either, which receive relies on.
	again := ask[*kmsg.ApiVersionsResponse](w, &kmsg.ApiVersionsRequest{Version: refused.ApiKeys[0].MaxVersion})
	if wantCode(t, "the version offered", again.ErrorCode, nil); again.Version != 3 || len(again.ApiKeys) != len(handlerTable()) {
		t.Fatalf("version %d lists %d requests", again.Version, len(again.ApiKeys))
	}
}
