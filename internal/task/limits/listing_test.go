package limits

import (
	"errors"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestAListingLeavesOutWhatIsUnknown(t *testing.T) {
	listing := Task{GPUs: -1}.List(EnvPlan{NotAdjusted: errors.New("no sitecustomize")}, errors.New("no cgroups"))
	Equal(t, "the memory", listing.Memory, nil)
	Contains(t, strings.Join(listing.Warnings, "\n"), "no sitecustomize", "no cgroups")
	listing.AskNVMLIfNeeded(func() (int, error) { return 0, errors.New("no NVML") })
	Equal(t, "the GPUs, without NVML", listing.GPUs, nil)
	listing.AskNVMLIfNeeded(func() (int, error) { return 4, nil })
	Equal(t, "the GPUs, with it", *listing.GPUs, Figure{Value: 4, Source: "NVML"})
}

func TestAListingPrefersSlurmsCountOfGPUs(t *testing.T) {
	listing := Task{GPUs: 0}.List(EnvPlan{}, nil)
	listing.AskNVMLIfNeeded(func() (int, error) { return 4, nil })
	Equal(t, "the GPUs", *listing.GPUs, Figure{Value: 0, Source: "Slurm"})
}
