package cli

import (
	"fmt"

	"github.com/eventweir/weir/client"
)

// drawFiles adds the progress of a file source or an archive.
func drawFiles(t table, c client.Connector) {
	if source := c.File; source != nil {
		t.row("Following", source.Following)
		t.row("Dead letters", source.DeadLetters)
		for _, f := range source.Files {
			t.row("File "+f.Path, fmt.Sprintf("%d of %d bytes", f.Position, f.Size)+because(f.Problem))
		}
	}
	if archive := c.Archive; archive != nil {
		t.row("Files", archive.Files)
		t.row("Last file", archive.LastFile)
		t.row("Staged events", archive.Staged)
		drawSink(t, archive.SinkCounts)
	}
}
