package peer

import (
	"net"
	"strconv"
	"strings"
	"testing"
)

func TestTheURLIsDerivedFromWhatIsNotGiven(t *testing.T) {
	for _, c := range []struct{ address, advertise, want string }{
		{"", "", "https://127.0.0.1:PORT"},
		{"127.0.0.1:0", "", "https://127.0.0.1:PORT"},
		{"127.0.0.1:0", "weir-1.internal", "https://weir-1.internal:PORT"},
		{"127.0.0.1:0", "weir-1.internal:8081", "https://weir-1.internal:8081"},
		{"127.0.0.1:0", "fd00::7", "https://[fd00::7]:PORT"},
	} {
		listener, url, err := Listen(t.Context(), c.address, c.advertise, []string{"127.0.0.1:1"})
		if err != nil {
			t.Fatal(err)
		}
		listener.Close()
		if want := strings.Replace(c.want, "PORT", strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), 1); url != want {
			t.Errorf("%+v gives %s", c, url)
		}
	}
}
