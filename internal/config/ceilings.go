package config

import (
	"fmt"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
)

var profileOrder = []Profile{ProfileOff, ProfileAuto, ProfileTrace, ProfileCounters}

// Serves reports whether gpuwrap is switched on for a partition. Outside Slurm there is none.
func (c Config) Serves(partition string) bool {
	return c.Enabled && (partition == "" || len(c.Partitions) == 0 || slices.Contains(c.Partitions, partition))
}

// ApplyCeilings lowers what the user has set above the site's ceilings, and says what it lowered.
func (c *Config) ApplyCeilings() (lowered []string) {
	lower := func(key, to string) {
		lowered = append(lowered, fmt.Sprintf("%s is lowered to %s, the most that this site allows", key, to))
	}
	if slices.Index(profileOrder, c.Profile) > slices.Index(profileOrder, c.MaxProfile) {
		if c.Profile != ProfileAuto {
			lower("profile", string(c.MaxProfile))
		}
		c.Profile = c.MaxProfile
	}
	if c.MaxDuration > 0 && c.Duration > c.MaxDuration {
		c.Duration = c.MaxDuration
		lower("duration", units.Duration(c.Duration))
	}
	if c.MaxWindowSize > 0 && c.WindowSize > c.MaxWindowSize {
		c.WindowSize = c.MaxWindowSize
		lower("window_size", units.Size(c.WindowSize))
	}
	if c.MaxTraceQuota > 0 && (c.TraceQuota == 0 || c.TraceQuota > c.MaxTraceQuota) {
		if c.TraceQuota != Default().TraceQuota {
			lower("trace_quota", units.Size(c.MaxTraceQuota))
		}
		c.TraceQuota = c.MaxTraceQuota
	}
	return lowered
}
