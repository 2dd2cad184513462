package gateway

import "testing"

func TestConnectionsAndFilesTogetherLeaveDescriptorsFree(t *testing.T) {
	for _, limit := range []int{256, 1024, 4096, 20_000, 65_536, 1 << 20} {
		d := shareDescriptors(limit, 16_384)
		if withSpares := d.connections + d.connections/8; d.files < limit/5 || withSpares+d.files > limit-16 {
			t.Errorf("of %d descriptors: %+v", limit, d)
		}
	}
}
