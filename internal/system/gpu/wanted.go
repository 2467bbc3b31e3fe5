package gpu

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// Wanted names the GPUs that a caller needs, so that NVML need not start the others. The zero value wants all.
type Wanted struct {
	// Names are UUIDs, beginnings of UUIDs, or NVML's numbers.
	Names []string `json:"names,omitempty"`
	// Positions are Slurm's numbers, which GRES explains.
	Positions []int      `json:"positions,omitempty"`
	GRES      slurm.GRES `json:"gres,omitzero"`
}

// WantedOf names a job's or task's GPUs.
func WantedOf(gpus []job.GPU, gres slurm.GRES) Wanted {
	wanted := Wanted{GRES: gres}
	for _, gpu := range gpus {
		switch {
		case gpu.UUID != "":
			wanted.Names = append(wanted.Names, gpu.UUID)
		case gpu.Position != nil:
			wanted.Positions = append(wanted.Positions, *gpu.Position)
		default:
			return Wanted{}
		}
	}
	return wanted
}

// IsAll reports whether no GPU is singled out.
func (w Wanted) IsAll() bool { return len(w.Names)+len(w.Positions) == 0 }

// Next returns the index of a card that NVML must still be asked about, if there is one.
func (w Wanted) Next(devices []Device) (index int, isNeeded bool) {
	if w.IsAll() {
		return firstUnasked(devices, 0)
	}
	units := Units(devices)
	for _, name := range w.Names {
		at := slices.IndexFunc(units, func(u Device) bool { return u.isCalled(name) })
		switch {
		case at < 0:
			return firstUnasked(devices, slices.IndexFunc(devices, func(d Device) bool { return d.MIG && d.Unasked }))
		case units[at].Unasked:
			return units[at].Index, true
		}
	}
	listed := inSlurmOrder(devices, w.GRES)
	for _, position := range w.Positions {
		isListed := position >= 0 && position < len(listed)
		switch {
		case isListed && listed[position].Unasked:
			return listed[position].Index, true
		case !isListed || listed[position].UUID == "":
			return firstUnasked(devices, position)
		}
	}
	return 0, false
}

// firstUnasked tries a guess before the others.
func firstUnasked(devices []Device, guess int) (index int, found bool) {
	if guess >= 0 && guess < len(devices) && devices[guess].Unasked {
		return guess, true
	}
	index = slices.IndexFunc(devices, func(d Device) bool { return d.Unasked })
	return index, index >= 0
}

// isCalled takes an entry of CUDA_VISIBLE_DEVICES.
func (d Device) isCalled(name string) bool {
	name = strings.TrimSpace(name)
	return name == strconv.Itoa(d.Index) || slurm.IsUUID(name) && strings.HasPrefix(d.UUID, name)
}

type wantedKey struct{}

// Wanting tells ListAsRoot which GPUs a hook's job has.
func Wanting(ctx context.Context, wanted Wanted) context.Context {
	return context.WithValue(ctx, wantedKey{}, wanted)
}

// WantedBy returns what Wanting has put in ctx.
func WantedBy(ctx context.Context) Wanted {
	wanted, _ := ctx.Value(wantedKey{}).(Wanted)
	return wanted
}
