package measure

import (
	"slices"
	"strings"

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
	namedRange
	profilerStep
	trainingStep
	step
	iteration
	ignored
	pythonCall // it goes to the stacks, and not to the sweep
)

func containsAny(name string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(name, part) })
}

func classify(kind trace.Kind, name string) class {
	switch kind {
	case trace.Kernel:
		return classifyKernel(strings.ToLower(name))
	case trace.Call:
		return classifyCall(name)
	case trace.Range:
		return classifyRange(strings.ToLower(name))
	case trace.Message:
		return messaging
	case trace.Graph, trace.Memset:
		return compute
	}
	return copying
}

// Parts of the names that NCCL, cuBLAS, cuDNN, CUTLASS and others give their kernels, in lower case.
var (
	collectiveKernels = []string{
		"ncclkernel", "nccldevkernel", "ncclsymk", "nvshmem", "msccl", "cross_device_reduce", "all_reduce_kernel", "deep_ep::",
	}
	// notPlainFP32Kernels use tensor cores already, or another type than FP32.
	notPlainFP32Kernels = []string{
		"tf32", "tensorop", "wmma", "hmma", "gmma", "s884", "s1688", "s16816", "h884", "h1688", "h16816",
		"double", "dgemm", "zgemm", "igemm", "f64", "half", "bfloat16",
	}
	plainFP32Kernels = []string{
		"sgemm", "scudnn", "_ffma", "_simt", "wgrad_alg0_engine", "wgrad_alg1_engine", "dgrad_engine", "dgrad2d_alg1",
	}
)

var allocatingCalls = []string{
	"Malloc", "MemAlloc", "HostAlloc", "Free", "HostRegister", "HostUnregister",
	"cuMemCreate", "cuMemRelease", "cuMemMap", "cuMemUnmap", "cuMemSetAccess",
}

func classifyKernel(name string) class {
	switch {
	case containsAny(name, collectiveKernels...):
		return collective
	case containsAny(name, plainFP32Kernels...) && !containsAny(name, notPlainFP32Kernels...):
		return plainMath
	}
	return compute
}

// LacksTensorCores reports whether a kernel multiplies matrices without them.
func LacksTensorCores(kernel string) bool { return classify(trace.Kernel, kernel) == plainMath }

func classifyCall(name string) class {
	switch {
	case containsAny(name, "ModuleLoad", "LibraryLoad", "cuInit", "CtxCreate", "PrimaryCtxRetain", "cuLink"):
		return loading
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
	case "iter", "iteration", "batch":
		return iteration
	}
	if namesCommunication(name, bare) {
		return messaging
	}
	return namedRange
}

// namesCommunication takes a range's name, and the same without its numbers.
func namesCommunication(name, bare string) bool {
	if strings.HasPrefix(name, "aten::") {
		return false
	}
	if strings.HasPrefix(name, "mpi_") || strings.HasPrefix(name, "gloo") || strings.HasSuffix(bare, "barrier") {
		return true
	}
	squeezed := strings.NewReplacer("_", "", "-", "", " ", "").Replace(name)
	return containsAny(squeezed, "allreduce", "allgather", "reducescatter", "alltoall")
}
