package usage

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// The figures behind these are in docs/measurements.md.
const (
	// tracingPerProcess is what nsys takes in each process that it enters.
	tracingPerProcess = 24 * units.MiB
	// keptPercent of what a process captures also stays in its memory, after the window too.
	keptPercent = 115
	// emptyCapture is the size of a capture file before it holds anything.
	emptyCapture = units.MiB + 4*units.KiB
)

// tracingMemory is what tracing adds to the workload's memory. nsys's own processes never count in the first place.
type tracingMemory struct {
	// captureDir is "" in an untraced run. tmpfsDirs are those of tracing's directories that take up memory.
	captureDir string
	tmpfsDirs  []string
	// entered and captured are the most capture files, and bytes in them, that one window has had.
	entered, captured int64
}

func newTracingMemory(procfs proc.FS, dirs []string) tracingMemory {
	if len(dirs) == 0 {
		return tracingMemory{}
	}
	isOnDisk := func(dir string) bool { return dir == "" || !procfs.IsOnTmpfs(dir) }
	return tracingMemory{captureDir: dirs[0], tmpfsDirs: slices.DeleteFunc(slices.Clone(dirs), isOnDisk)}
}

// filesInMemory is the shared memory that tracing's files take up.
func (t *tracingMemory) filesInMemory() (bytes int64) {
	for _, dir := range t.tmpfsDirs {
		eachFile(dir, "", func(info fs.FileInfo) {
			if stat, isUnix := info.Sys().(*syscall.Stat_t); isUnix {
				bytes += stat.Blocks * 512
			}
		})
	}
	return bytes
}

// inProcesses estimates what nsys holds inside the workload. Each process that it has entered has a capture file.
func (t *tracingMemory) inProcesses(living []process) int64 {
	if t.captureDir == "" {
		return 0
	}
	var entered, captured int64
	eachFile(t.captureDir, "_storage.dat", func(info fs.FileInfo) {
		entered++
		captured += max(info.Size()-emptyCapture, 0)
	})
	t.entered = max(t.entered, entered)
	t.captured = max(t.captured, captured)
	// A process that is smaller than nsys does not hold it, and those that did may have ended.
	var largeEnough int64
	for _, p := range living {
		if p.memory.Anonymous >= tracingPerProcess {
			largeEnough++
		}
	}
	return min(t.entered, largeEnough) * t.inOneProcess()
}

func (t *tracingMemory) inOneProcess() int64 {
	if t.entered == 0 {
		return 0
	}
	return tracingPerProcess + t.captured/t.entered*keptPercent/100
}

func eachFile(dir, suffix string, visit func(fs.FileInfo)) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
		if entry == nil || !entry.Type().IsRegular() || !strings.HasSuffix(path, suffix) {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			visit(info)
		}
		return nil
	})
}
