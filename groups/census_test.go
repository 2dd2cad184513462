package groups

import (
	"testing"

	"github.com/eventweir/weir/broker"
)

func TestAGroupThatIsStillBeingCreatedCountsOnce(t *testing.T) {
	scenario(t, 1, func(f *fixture) {
		f.opts.MaxGroups = 2
		storedDone, err := f.admitGroup(f.Context(), "stored")
		f.must(err)
		_, err = f.engine.Commit(f.Context(), broker.Commit{State: []broker.State{{Key: settingsPrefix + "stored/", Value: []byte("{}")}}})
		f.must(err)

		f.census.countedAt = f.census.countedAt.Add(-2 * recountAfter)
		failedDone, err := f.admitGroup(f.Context(), "failed")
		f.must(err)
		_, err = f.admitGroup(f.Context(), "third")
		f.wantCode(err, broker.CodeLimitReached)

		storedDone()
		failedDone()
		_, err = f.admitGroup(f.Context(), "third")
		f.must(err)
	})
}
