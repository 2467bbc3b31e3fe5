package gpu

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
)

// Allocated lists a job's or task's GPUs, with what Slurm's variables say of each.
func Allocated(given slurm.GPUs) []job.GPU {
	gpus := make([]job.GPU, given.Count)
	for i := range gpus {
		gpus[i].Shared = given.Shared
		if given.Positions != nil {
			gpus[i].Position = &given.Positions[i]
		}
		if given.UUIDs != nil {
			gpus[i].UUID = given.UUIDs[i]
		}
	}
	return gpus
}

// Identify fills in gpus from the devices that NVML shows. It returns a note on
// any that it could not place, and never guesses.
func Identify(gpus []job.GPU, devices []Device, gres slurm.GRES) (note string) {
	units := Units(devices)
	listed := inSlurmOrder(devices, gres)
	for i := range gpus {
		gpu := &gpus[i]
		switch {
		case gpu.UUID != "":
			gpu.Lost = AnyLost(devices) // unless it is found
			if at := slices.IndexFunc(units, func(u Device) bool { return u.UUID == gpu.UUID }); at >= 0 {
				describe(gpu, units[at])
			}
		case gpu.Position == nil || *gpu.Position >= len(listed):
		case listed[*gpu.Position].UUID != "":
			describe(gpu, listed[*gpu.Position])
		default:
			gpu.Lost = AnyLost(devices)
		}
	}
	if !slices.ContainsFunc(gpus, func(gpu job.GPU) bool { return gpu.UUID == "" }) {
		return ""
	}
	if len(units) != len(gpus) && AnyLost(devices) {
		return "NVML reports one of the node's GPUs lost"
	}
	if len(units) != len(gpus) {
		return "Slurm's GPU numbers do not match the GPUs that NVML shows"
	}
	// A device cgroup shows the task's GPUs and no others. It outranks the
	// numbers, which Slurm 22.05 gets wrong for a task that is bound to GPUs.
	for i := range gpus {
		gpus[i] = job.GPU{Shared: gpus[i].Shared}
		describe(&gpus[i], units[i])
	}
	return ""
}

func describe(gpu *job.GPU, unit Device) {
	gpu.UUID = unit.UUID
	gpu.Name = unit.Name
	gpu.Lost = unit.Lost
	gpu.MemoryBytes = unit.MemoryBytes
	gpu.Index = &unit.Index
	if unit.Minor >= 0 && unit.UUID != "" {
		gpu.Minor = &unit.Minor
	}
	if unit.Parent != "" {
		gpu.Parent = unit.Parent
		gpu.Profile = unit.Profile
		gpu.Instance = &unit.Instance
	}
}

// inSlurmOrder arranges GPUs and slices as the node's GRES list has them. A
// position whose device is hidden or unknown holds a Device with no UUID.
func inSlurmOrder(devices []Device, gres slurm.GRES) []Device {
	switch {
	case !gres.AutoDetect && len(gres.Files) > 0:
		return atFiles(Units(devices), gres.Files)
	case gres.Detector == slurm.DetectByDriver:
		return inFileOrder(devices, gres.Files)
	case gres.Detector == slurm.DetectByEither:
		return agreed(inNVMLOrder(devices, gres.Files), inFileOrder(devices, gres.Files))
	}
	return inNVMLOrder(devices, gres.Files)
}

func atFiles(units []Device, files []string) []Device {
	listed := make([]Device, len(files))
	for i, entry := range files {
		if at := slices.IndexFunc(units, func(u Device) bool { return u.isAt(entry) }); at >= 0 {
			listed[i] = units[at]
		}
	}
	return listed
}

// inNVMLOrder is the order of the PCI bus, among the files if gres.conf names any.
func inNVMLOrder(devices []Device, files []string) []Device {
	listed := atFiles(Units(devices), files)
	// NVML's order says nothing once some GPUs are hidden.
	if slices.ContainsFunc(listed, func(u Device) bool { return u.UUID == "" && !u.Unasked }) {
		return nil
	}
	if len(files) == 0 && !minorsHaveGaps(devices) {
		listed = Units(devices)
	}
	// Slurm puts slices last, and names them by UUID.
	listed = slices.DeleteFunc(listed, func(u Device) bool { return u.Parent != "" })
	slices.SortFunc(listed, func(a, b Device) int { return a.Index - b.Index })
	return listed
}

// inFileOrder is that of the device files' numbers, however gres.conf lists them. It knows nothing of slices.
func inFileOrder(devices []Device, files []string) []Device {
	if len(files) == 0 && minorsHaveGaps(devices) {
		return nil
	}
	files = slices.Clone(files)
	if len(files) == 0 {
		for minor := range devices {
			files = append(files, deviceFile(minor))
		}
	}
	slices.SortFunc(files, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	return atFiles(devices, files)
}

// agreed keeps the positions at which two orders have the same card.
func agreed(first, second []Device) []Device {
	listed := make([]Device, min(len(first), len(second)))
	for i := range listed {
		if first[i].Minor == second[i].Minor && first[i].UUID == second[i].UUID {
			listed[i] = first[i]
		}
	}
	return listed
}

func minorsHaveGaps(devices []Device) bool {
	return slices.ContainsFunc(devices, func(d Device) bool { return d.Minor >= len(devices) })
}

func deviceFile(minor int) string { return "nvidia" + strconv.Itoa(minor) }

// isAt reports whether one entry of gres.conf, a file or several, is this unit.
func (d Device) isAt(files string) bool {
	own := deviceFile(d.Minor)
	if d.Parent != "" {
		own = d.CapFile
	}
	return slices.ContainsFunc(strings.Split(files, ","), func(file string) bool { return filepath.Base(file) == own })
}

// FromManifest fills in gpus from the Prolog's list, which was made with every
// GPU in view. It reports whether that gave each a UUID.
func FromManifest(gpus, known []job.GPU) bool {
	complete := true
	for i, gpu := range gpus {
		at := slices.IndexFunc(known, func(k job.GPU) bool {
			if gpu.UUID != "" {
				return k.UUID == gpu.UUID
			}
			return gpu.Position != nil && k.Position != nil && *gpu.Position == *k.Position
		})
		// The Prolog may have given up on NVML before it knew as much as gpu says.
		if at >= 0 && (known[at].MemoryBytes > 0 || gpu.MemoryBytes == 0 && (known[at].UUID != "" || gpu.UUID == "")) {
			gpus[i] = known[at]
			gpus[i].Shared = gpu.Shared // only a task can tell shards from a whole GPU
		}
		complete = complete && at >= 0 && gpus[i].UUID != ""
	}
	return complete
}

// Visible applies CUDA_VISIBLE_DEVICES to devices, for a run outside Slurm.
// Numbers are taken in NVML's order, and the list ends at its first bad entry,
// as it does for CUDA.
func Visible(devices []Device, variable string, isSet bool) []job.GPU {
	var gpus []job.GPU
	add := func(device Device) {
		gpus = append(gpus, job.GPU{})
		describe(&gpus[len(gpus)-1], device)
	}
	units := Units(devices)
	if !isSet {
		for _, unit := range units {
			add(unit)
		}
		return gpus
	}
	for name := range strings.SplitSeq(variable, ",") {
		name = strings.TrimSpace(name)
		at := slices.IndexFunc(units, func(d Device) bool { return d.isCalled(name) })
		switch {
		case at >= 0:
			add(units[at])
		case strings.HasPrefix(name, "MIG-"):
			add(Device{UUID: name})
		default:
			return gpus
		}
	}
	return gpus
}
