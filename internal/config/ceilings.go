package config

import (
	"fmt"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

// profileOrder goes from the least tracing to the most.
var profileOrder = []Profile{ProfileOff, ProfileAuto, ProfileTrace, ProfileCounters}

// Serves reports whether gpuwrap is switched on for a partition. Outside Slurm, partition is "".
func (c Config) Serves(partition string) bool {
	return c.Enabled && (partition == "" || len(c.Partitions) == 0 || slices.Contains(c.Partitions, partition))
}

// ApplyCeilings lowers each setting that is above the site's ceiling. It returns a
// warning for each, except for defaults, which the user did not ask for.
func (c *Config) ApplyCeilings() (lowered []string) {
	warn := func(key, to string) {
		lowered = append(lowered, fmt.Sprintf("%s is lowered to %s, the most that this site allows", key, to))
	}
	if slices.Index(profileOrder, c.Profile) > slices.Index(profileOrder, c.MaxProfile) {
		if c.Profile != ProfileAuto {
			warn("profile", string(c.MaxProfile))
		}
		c.Profile = c.MaxProfile
	}
	if c.MaxDuration > 0 && c.Duration > c.MaxDuration {
		c.Duration = c.MaxDuration
		warn("duration", units.Duration(c.Duration))
	}
	if c.MaxWindowSize > 0 && c.WindowSize > c.MaxWindowSize {
		c.WindowSize = c.MaxWindowSize
		warn("window_size", units.Size(c.WindowSize))
	}
	if c.MaxTraceQuota > 0 && (c.TraceQuota == 0 || c.TraceQuota > c.MaxTraceQuota) {
		if c.TraceQuota != Default().TraceQuota {
			warn("trace_quota", units.Size(c.MaxTraceQuota))
		}
		c.TraceQuota = c.MaxTraceQuota
	}
	return lowered
}
