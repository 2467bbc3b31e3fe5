/* Starts the real CUDA driver library, and gives the simulated GPU work if nsys has loaded that. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "../../simgpu/simgpu.h"
#include "probe.h"

static void *cupti;

#define SIMULATED(name) ((__typeof__(name) *)dlsym(cupti, #name))

void start_cuda(void)
{
	/* nsys would otherwise ask the GPU for its raw clock. */
	setenv("NSYS_CUDA_GPU_TIME_CONVERSION", "cupti", 1);
	void *driver = dlopen("libcuda.so.1", RTLD_NOW);
	if (!driver) {
		fprintf(stderr, "probe: %s\n", dlerror());
		exit(96);
	}
	int (*init)(unsigned) = dlsym(driver, "cuInit");
	init(0);
	cupti = dlopen(SIMGPU_CUPTI, RTLD_NOW | RTLD_NOLOAD);
	if (cupti && !SIMULATED(sim_context))
		cupti = NULL;
	if (cupti)
		SIMULATED(sim_context)();
}

void run_kernel(unsigned microseconds)
{
	if (cupti)
		SIMULATED(sim_kernel)("probe_kernel", microseconds);
}

void queue_kernel(unsigned microseconds, unsigned stream)
{
	if (cupti)
		SIMULATED(sim_launch)("probe_kernel", microseconds, stream);
}

void synchronize(void)
{
	if (cupti)
		SIMULATED(sim_synchronize)();
}

void set_profiler(int on)
{
	if (cupti)
		SIMULATED(sim_profiler)(on);
}

void with_cupti_locked(void (*function)(void))
{
	SIMULATED(sim_while_locked)(function);
}
