package access

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func admitted(admit func() error) (requests int) {
	for admit() == nil {
		requests++
	}
	return requests
}

func TestRequestsHaveABurstOfASecondAndAcknowledgementsOfTen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMeter(Quota{RequestsPerSecond: 100})
		time.Sleep(time.Hour)
		first := admitted(m.Admit)
		time.Sleep(250 * time.Millisecond)
		if later, settling := admitted(m.Admit), admitted(m.AdmitSettling); first != 100 || later != 25 || settling != 900 {
			t.Errorf("admitted %d, then %d, then %d acknowledgements", first, later, settling)
		}
	})
}

func TestTheWaitOfARefusalIsExact(t *testing.T) {
	for name, use := range map[string]func(*Meter){
		"requests": func(m *Meter) { admitted(m.Admit) },
		"bytes":    func(m *Meter) { m.Charge(7_500) },
		"both":     func(m *Meter) { m.Charge(3_000); admitted(m.AdmitSettling) },
		"a flood":  func(m *Meter) { m.Charge(1 << 62); m.Charge(1 << 62) },
	} {
		synctest.Test(t, func(t *testing.T) {
			m := newMeter(Quota{RequestsPerSecond: 4, BytesPerSecond: 1000})
			use(m)
			refusal, ok := errors.AsType[*QuotaError](m.Admit())
			if !ok {
				t.Fatalf("%s: admitted", name)
			}
			time.Sleep(refusal.Wait - time.Millisecond)
			early := m.Admit()
			time.Sleep(time.Millisecond)
			if onTime := m.Admit(); early == nil || onTime != nil {
				t.Errorf("%s: just before %s got %v, and then %v", name, refusal.Wait, early, onTime)
			}
		})
	}
}
