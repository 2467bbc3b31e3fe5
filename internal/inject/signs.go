package inject

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/atomicfile"
	"github.com/gpuwrap/gpuwrap/internal/job"
	"github.com/gpuwrap/gpuwrap/internal/proc"
)

// Signs is a directory in which the wrapper and its libraries leave each other
// files. A library only ever tests, reads or creates one, so it cannot block.
type Signs string

// The files, as wrapper/preload/session.h names them.
const (
	aliveSign     = "alive"     // nsys's agent, and the namespaces from which it can be reached
	openSign      = "open"      // a window is open
	cudaSigns     = "cuda"      // a file for each process that started CUDA
	profilerSign  = "profiler"  // the workload ran this profiler
	containerSign = "container" // this program ran where nsys is out of reach
)

func (s Signs) path(name string) string { return filepath.Join(string(s), name) }

// Announce lets new processes join the session of this agent.
func (s Signs) Announce(agent int) error {
	stat, err := proc.Host.Stat(agent)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.path(cudaSigns), 0o700); err != nil {
		return err
	}
	self := os.Getpid()
	return atomicfile.Write(s.path(aliveSign), func(file *os.File) error {
		_, err := fmt.Fprintf(file, "%s %s\n/proc/%d/stat\n%d\n", proc.Host.Namespace(self, "pid"), proc.Host.Namespace(self, "net"), agent, stat.StartTicks)
		return err
	})
}

// Retract makes new processes start untraced.
func (s Signs) Retract() {
	_ = os.Remove(s.path(aliveSign))
	s.SetOpen(false)
}

// SetOpen wakes or rests the flush library. Should that fail, the library rests.
func (s Signs) SetOpen(open bool) {
	if open {
		_ = os.WriteFile(s.path(openSign), nil, 0o600)
	} else {
		_ = os.Remove(s.path(openSign))
	}
}

// Profiler names a profiler that the workload has run, if any.
func (s Signs) Profiler() string { return s.read(profilerSign) }

// Yield records that a profiler below this session has taken over.
func (s Signs) Yield(profiler string) {
	_ = os.WriteFile(s.path(profilerSign), []byte(profiler), 0o600) // the session may be gone
}

// Container names a program that could not reach nsys, if any.
func (s Signs) Container() string { return s.read(containerSign) }

func (s Signs) read(name string) string {
	file, err := job.OpenRegular(s.path(name), 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	content := make([]byte, 256)
	n, _ := file.Read(content)
	return string(content[:n])
}

// CUDAProcesses returns those that have started CUDA since the last call.
func (s Signs) CUDAProcesses() []job.GPUProcess {
	entries, _ := os.ReadDir(s.path(cudaSigns))
	var processes []job.GPUProcess
	for _, entry := range entries {
		name := filepath.Join(cudaSigns, entry.Name())
		pid, err := strconv.Atoi(entry.Name())
		// The last line is missing while the file is being written.
		fields := strings.SplitN(s.read(name), "\n", 3)
		if err != nil || len(fields) < 3 {
			continue
		}
		process := job.GPUProcess{PID: pid, Name: fields[2]}
		if fields[0] == "forked" {
			process.Obstacle = job.CauseForkedWorker
		}
		if rank, err := strconv.Atoi(fields[1]); err == nil {
			process.Rank = &rank
		}
		if info, err := entry.Info(); err == nil {
			process.FirstAt = info.ModTime().UTC()
		}
		processes = append(processes, process)
		_ = os.Remove(s.path(name))
	}
	return processes
}
