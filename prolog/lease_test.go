package prolog

import (
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/node/nodetest"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestOnlyThePluginsExactWordAsksForTheLease(t *testing.T) {
	for value, want := range map[string]bool{"counters": true, "trace": false, "counters;reboot": false, "": false} {
		manifest := run(t, nodetest.New(t), oneGPU+" SPANK_GPUWRAP="+value)
		Equal(t, "a lease for "+value, !manifest.Counters.LeaseUntil.IsZero(), want)
	}
}
