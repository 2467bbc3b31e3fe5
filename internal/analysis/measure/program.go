package measure

import (
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/kernels"
	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
)

func (c *collector) program(info trace.Info) *Program {
	return &Program{Profiler: info.Profiler, Origin: c.origin(info), UsesMPI: c.usesMPI}
}

// origin goes by the profiler, then by the kernels, and then by the names of the processes.
func (c *collector) origin(info trace.Info) kernels.Origin {
	switch info.Profiler {
	case trace.PyTorch:
		return kernels.PyTorch
	case trace.JAX:
		return kernels.JAX
	default:
	}
	for _, origin := range []kernels.Origin{kernels.PyTorch, kernels.OpenMP, kernels.OpenACC, kernels.JAX} {
		if c.origins[origin] {
			return origin
		}
	}
	for key := range c.workers {
		pid := strconv.Itoa(key.pid)
		if slices.ContainsFunc([]string{info.Labels[[2]string{pid}], info.Labels[[2]string{pid, pid}]}, IsPython) {
			return kernels.Python
		}
	}
	return kernels.Compiled
}

// IsPython reports whether a process or a command of this name runs Python.
func IsPython(name string) bool {
	return strings.Contains(name, "python") || strings.HasSuffix(name, ".py") || strings.HasPrefix(name, "pt_") ||
		strings.HasPrefix(name, "ray::") || strings.HasPrefix(name, "torchrun")
}
