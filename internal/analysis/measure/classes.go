package measure

import (
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/kernels"
	"github.com/gpuwrap/gpuwrap/internal/analysis/trace"
)

// class is what an event means for the account. It follows from the event's kind and name.
type class uint8

// Work on the GPU. Where several overlap, the first gets the time. Each has the value of its Category.
const (
	compute   class = iota
	plainMath       // a matrix product or convolution without tensor cores
	collective
	pageableCopy
	copying
	gpuClasses
)

// What the host does. Where several overlap, the first gets the blame for an idle GPU.
const (
	loading class = gpuClasses + iota
	allocating
	messaging // communication that the host does itself
	copyCall
	syncing
	launching
	timedClasses
)

// What is counted, but has no time of its own in the account. profilerStep to iteration are ranges that mark a step.
const (
	blockingCopyCall class = timedClasses + iota // a copyCall that also waits for the GPU
	captureBegins                                // of a CUDA graph, whose launches run nothing
	captureEnds
	operator
	namedRange
	profilerStep
	trainingStep
	step
	iteration
	ignored
	pythonCall // it goes to the stacks, and not to the sweep
)

func (c class) marksStep() bool { return c >= profilerStep && c <= iteration }

func containsAny(name string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(name, part) })
}

// classify is for all but kernels and operators.
func classify(kind trace.Kind, name string) class {
	switch kind {
	case trace.Call:
		return classifyCall(name)
	case trace.Range:
		return classifyRange(name)
	case trace.Message:
		return messaging
	case trace.Graph, trace.Memset:
		return compute
	}
	return copying
}

var allocatingCalls = []string{
	"Malloc", "MemAlloc", "HostAlloc", "Free", "HostRegister", "HostUnregister",
	"cuMemCreate", "cuMemRelease", "cuMemMap", "cuMemUnmap", "cuMemSetAccess",
}

func classifyKernel(traits kernels.Traits) class {
	switch {
	case traits.Class == kernels.Communication:
		return collective
	case traits.Precision == kernels.PlainFP32:
		return plainMath
	}
	return compute
}

func classifyCall(name string) class {
	switch {
	case containsAny(name, "ModuleLoad", "LibraryLoad", "cuInit", "CtxCreate", "PrimaryCtxRetain", "cuLink"):
		return loading
	case containsAny(name, "StreamBeginCapture"):
		return captureBegins
	case containsAny(name, "StreamEndCapture"):
		return captureEnds
	case containsAny(name, "GraphAdd", "NodeSetParams", "NodeGetParams"):
		return ignored
	case containsAny(name, "Synchronize"):
		return syncing
	case containsAny(name, "Memcpy") && containsAny(name, "Async"):
		return copyCall
	case containsAny(name, "Memcpy"):
		return blockingCopyCall
	case containsAny(name, "Launch", "Memset"):
		return launching
	case containsAny(name, allocatingCalls...):
		return allocating
	}
	return ignored
}

// AsksForWork reports whether a CUDA call puts work on a GPU.
func AsksForWork(call string) bool {
	class := classifyCall(call)
	return class == launching || class == copyCall || class == blockingCopyCall
}

func classifyRange(name string) class {
	if isOperatorRange(name) {
		return operator
	}
	name = strings.ToLower(name)
	bare := strings.Trim(name, "0123456789 #:=_-/[]()")
	kind, isTraining := strings.CutPrefix(strings.Replace(bare, "training", "train", 1), "train")
	switch strings.TrimLeft(kind, " _-") {
	case "profilerstep":
		return profilerStep
	case "step", "timestep":
		if isTraining {
			return trainingStep
		}
		return step
	case "iter", "iteration", "batch", "minibatch":
		return iteration
	}
	if namesCommunication(name, bare) {
		return messaging
	}
	return namedRange
}

// isOperatorRange knows the ranges that PyTorch's emit_nvtx and nsys's --pytorch put around operators.
func isOperatorRange(name string) bool {
	// Autograd's own have names such as AddmmBackward0.
	bare := strings.TrimRight(name, "0123456789")
	isBackward := strings.HasSuffix(bare, "Backward") && bare != "Backward" && !strings.ContainsAny(bare, " _.-/:")
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	return isBackward || slices.ContainsFunc([]string{"aten::", "prims::", "autograd::engine", "torch::autograd::"}, hasPrefix)
}

// namesLoading reports whether a range is, by its name, a wait for the next batch.
func namesLoading(name string) bool {
	squeezed := strings.NewReplacer("_", "", "-", "", " ", "").Replace(strings.ToLower(name))
	return containsAny(squeezed, "dataload", "loaddata", "nextbatch", "getbatch", "loadbatch")
}

// namesCommunication takes a range's name, and the same without its numbers.
func namesCommunication(name, bare string) bool {
	if strings.HasPrefix(name, "mpi_") || strings.HasPrefix(name, "gloo") || strings.HasSuffix(bare, "barrier") {
		return true
	}
	squeezed := strings.NewReplacer("_", "", "-", "", " ", "").Replace(name)
	return containsAny(squeezed, "allreduce", "allgather", "reducescatter", "alltoall")
}
