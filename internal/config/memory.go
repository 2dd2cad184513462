package config

import (
	"fmt"

	"github.com/eventweir/weir/api"
	"github.com/eventweir/weir/internal/units"
)

const (
	defaultMemoryBytes = 2 << 30
	// leastMemoryBytes leaves room for what does not shrink with the budget.
	leastMemoryBytes = 128 << 20
)

// shareMemory derives from MaxMemoryBytes each limit that was not given. The
// shares come to about three quarters, counting publishes twice because each is
// copied once on its way to the disk. The rest is for the collector to work in.
func (c *Config) shareMemory() {
	total := c.MaxMemoryBytes
	derive(c, "dedup-memory", &c.DedupMemoryBytes, total/8)
	derive(c, "max-in-flight-bytes", &c.MaxInFlightBytes, total/8)
	derive(c, "max-reply-memory", &c.MaxReplyBytes, total/8)
	derive(c, "max-connections", &c.MaxConnections, int(total/4/api.ConnectionBytes))
	// A publish that is alone may exceed its budget, so these bound it.
	derive(c, "max-request-bytes", &c.MaxRequestBytes, min(total/32, api.DefaultMaxRequestBytes))
	derive(c, "max-request-events", &c.MaxRequestEvents, int(min(total/(8<<10), api.DefaultMaxRequestEvents)))

	if shares := float64(c.DedupMemoryBytes) + 2*float64(c.MaxInFlightBytes) + float64(c.MaxReplyBytes) +
		float64(c.MaxConnections)*api.ConnectionBytes; shares > float64(c.SoftMemoryBytes()) {
		c.Warnings = append(c.Warnings, fmt.Sprintf(
			"--dedup-memory, --max-in-flight-bytes, --max-reply-memory and --max-connections allow more than --max-memory, which is %s; "+
				"raise it, or Weir will slow down as it nears that and may pass it", units.FormatBytes(total)))
	}
}

func derive[T int | int64](c *Config, flag string, field *T, value T) {
	if !c.given[flag] {
		*field = value
	}
}

// SoftMemoryBytes is the limit for Go's collector, which may overshoot it briefly.
func (c *Config) SoftMemoryBytes() int64 { return c.MaxMemoryBytes - c.MaxMemoryBytes/8 }

// ControlBytes bounds large header blocks, and large bodies that hold no events.
func (c *Config) ControlBytes() int64 { return c.MaxMemoryBytes / 32 }

// QueuedBytes bounds the events that wait for the disk, including those of
// publishes that have been answered under acks=0.
func (c *Config) QueuedBytes() int { return int(c.MaxInFlightBytes / 2) }
