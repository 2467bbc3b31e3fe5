package findings

import (
	"cmp"

	"github.com/gpuwrap/gpuwrap/internal/analysis/kernels"
	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// advice is one fix in the words of each kind of program. python serves for PyTorch, and where the kind is not known.
// Each of the others may be left out: jax then falls back on python, and openMP and openACC on compiled.
type advice struct{ python, jax, compiled, openMP, openACC string }

func (a advice) suited(origin kernels.Origin) string {
	switch origin {
	case kernels.JAX:
		return cmp.Or(a.jax, a.python)
	case kernels.OpenMP:
		return cmp.Or(a.openMP, a.compiled)
	case kernels.OpenACC:
		return cmp.Or(a.openACC, a.compiled)
	case kernels.Compiled:
		return a.compiled
	default:
		return a.python
	}
}

// origin believes the wrapper over the trace, which may not name its processes. Python that calls MPI has no DataLoader.
func (w *Worker) origin() kernels.Origin {
	origin := w.Program.Origin
	if origin == kernels.Compiled && (w.Run != nil && runsPython(w.Run) || w.hasPythonLines()) {
		origin = kernels.Python
	}
	if origin == kernels.Python && w.Program.UsesMPI {
		return kernels.Compiled
	}
	return origin
}

func runsPython(run *job.Run) bool { return measure.IsPython(run.Program) }

func (w *Worker) hasPythonLines() bool {
	hostWork := w.joined().HostWork
	return hostWork != nil && len(hostWork.Lines) > 0 && hostWork.Lines[0].File != ""
}

var (
	starvationAdvice = advice{
		python: "Prepare the next batch while the GPU works: more loader workers (num_workers, with a --cpus-per-task to match), " +
			"prefetching, and data on local disk. Move other host work out of the loop.",
		jax: "Prepare the next batch while the GPU works: prefetch in other threads or processes, and jax.device_put ahead of time. " +
			"Move other host work out of the loop, or under jax.jit.",
		compiled: "Move the host's work between launches to the GPU, or queue the next kernels before it, so that both work at once. " +
			"Read and write files in a thread of their own.",
		openMP: "Offload the loops that still run on the host (target teams loop), or let them overlap the GPU's work (nowait). " +
			"Move file access out of the loop.",
		openACC: "Offload the loops that still run on the host (parallel loop), or let them overlap the GPU's work (async). " +
			"Move file access out of the loop.",
	}
	syncAdvice = advice{
		python: "Take .item(), .cpu(), printing of tensors, cudaDeviceSynchronize and blocking cudaMemcpy out of the loop. " +
			"Keep sums on the GPU, and read them only now and then.",
		jax:      "Take block_until_ready, float() and printing of arrays out of the loop. Keep sums on the GPU, and read them only now and then.",
		compiled: "Take cudaDeviceSynchronize and blocking cudaMemcpy out of the loop. Keep sums on the GPU, and read them only now and then.",
		openMP:   "Each target region waits for its kernel. Add nowait with depend, and test for convergence only every so many iterations.",
		openACC:  "Each compute region waits for its kernel. Add async with one wait, and test for convergence only every so many iterations.",
	}
	launchAdvice = advice{
		python: "Give each launch more work with a larger batch, or launch less often: " +
			`CUDA graphs (torch.compile with mode="reduce-overhead") and fused kernels.`,
		jax:      "Give each launch more work with a larger batch, or put more of the loop under one jax.jit, with lax.scan.",
		compiled: "Give each launch more work, or launch less often: join neighbouring kernels, or replay them as a CUDA graph.",
		openMP:   "Give each target region more work, or join neighbouring loops into one region.",
		openACC:  "Give each compute region more work, or join neighbouring loops into one region.",
	}
	pinningAdvice = advice{
		python: "Pin the host buffers and copy asynchronously: pin_memory=True with .to(device, non_blocking=True), " +
			"or cudaMallocHost with cudaMemcpyAsync on a stream of its own.",
		jax: "Keep arrays on the GPU, and jax.device_put the next batch while this one is at work.",
		compiled: "Keep the data on the GPU for as long as it is needed there. Pin what must still move (cudaMallocHost), " +
			"and copy it with cudaMemcpyAsync on a stream of its own.",
		openMP:  "Keep the arrays on the GPU: map them once, with target data or target enter data around the loop, and target update what changes.",
		openACC: "Keep the arrays on the GPU: put one data region around the loop, and update only what changes. -gpu=pinned speeds up the rest.",
	}
	copyAdvice = advice{
		python: "Copy the next batch on a stream of its own while this one is at work, or copy less: " +
			"keep the data on the GPU, or send it in a smaller type and convert it there.",
		jax: "Copy the next batch with jax.device_put while this one is at work, or copy less: send a smaller type, and convert it on the GPU.",
		compiled: "Copy on a stream of its own while kernels run, in pieces or with two buffers, or keep the data on the GPU. " +
			"For managed memory, use cudaMemPrefetchAsync.",
		openMP:  "Keep the arrays on the GPU with target data, and overlap what must move with nowait.",
		openACC: "Keep the arrays on the GPU with a data region, and overlap what must move with async.",
	}
	deviceCopyAdvice = advice{
		python:   "Copy less on the GPU: look for needless clone(), contiguous() and copy_(), and overlap copies between GPUs with computing.",
		jax:      "Copy less on the GPU: donate the arguments that a step replaces (donate_argnums).",
		compiled: "Swap pointers in place of copying arrays, and overlap copies between GPUs with computing.",
	}
	allocationAdvice = advice{
		python: "Allocate once and reuse. In PyTorch, take torch.cuda.empty_cache() out of the loop " +
			"and try PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True; in CUDA, use cudaMallocAsync.",
		jax:      "Let XLA keep its pool of memory: unset XLA_PYTHON_CLIENT_ALLOCATOR.",
		compiled: "Allocate once and reuse, or use cudaMallocAsync.",
		openMP:   "Map the arrays once, with target enter data before the loop.",
		openACC:  "Create the arrays once, with enter data before the loop.",
	}
	tensorCoreAdvice = advice{
		python: "Use mixed precision (torch.autocast with bfloat16 or float16). On Ampere or later, you can allow TF32 instead: " +
			`torch.set_float32_matmul_precision("high"), or cublasSetMathMode.`,
		jax:      `Compute in bfloat16. On Ampere or later, you can allow TF32 instead: jax.default_matmul_precision("high").`,
		compiled: "If the precision allows, use 16-bit inputs with cublasGemmEx, or on Ampere or later allow TF32 with cublasSetMathMode.",
	}
	precisionAdvice = advice{
		python:   "Use mixed precision: torch.autocast with bfloat16, or float16 with a GradScaler. Then check that the loss behaves as before.",
		jax:      "Compute in bfloat16, and keep the weights in float32. Then check that the loss behaves as before.",
		compiled: "If the precision allows, give cuBLAS and cuDNN 16-bit inputs, with 32-bit sums.",
	}
	gridAdvice = advice{
		python:   "Give that kernel more to do at once: a larger batch, or one call over many tensors. In a kernel of your own, launch more blocks.",
		compiled: "Launch at least as many blocks as the GPU has SMs, with a thread for each element. Or run several such kernels at once, on streams.",
		openMP:   "Spread that loop over the GPU: target teams distribute parallel for, with collapse for nested loops.",
		openACC: "Spread that loop over the GPU: parallel loop, with collapse, independent or reduction as it needs. " +
			"-Minfo=accel says why the compiler left it sequential.",
	}
	communicationAdvice = advice{
		python: "communication with computing (DDP's buckets, async_op=True, FSDP's prefetch), " +
			"or do less of it (gradient accumulation, larger batches). NCCL_DEBUG=INFO shows whether the fast network is in use.",
		jax: "communication with computing (XLA's latency-hiding scheduler), " +
			"or do less of it (another sharding, larger batches). NCCL_DEBUG=INFO shows whether the fast network is in use.",
		compiled: "communication with computing: start the exchange early (MPI_Isend and MPI_Irecv, or NCCL on a stream of its own), " +
			"and compute the interior meanwhile. Check that the library is CUDA-aware, and uses the fast network.",
	}
	smallCollectivesAdvice = advice{
		python: "Send fewer and larger messages: flatten the tensors into one before the call, or raise DDP's bucket_cap_mb. " +
			"Reduce metrics only when they are logged, and leave out SyncBatchNorm where the batch is large enough.",
		jax:      "Send fewer and larger messages: raise XLA's thresholds for combining collectives, or shard less finely.",
		compiled: "Send fewer and larger messages: pack the buffers into one, or put the calls between ncclGroupStart and ncclGroupEnd.",
	}
)
