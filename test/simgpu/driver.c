/* A libcuda.so.1 for programs that use the driver's own API. Kernels go to the
 * simulated GPU. It is linked against the real library, under the name libcuda.so,
 * for cuInit and for all that nsys looks up. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>

#include "simgpu.h"

static __typeof__(sim_kernel) *run_kernel;

int cuInit(unsigned flags)
{
	setenv("NSYS_CUDA_GPU_TIME_CONVERSION", "cupti", 1);
	int (*real_init)(unsigned) = dlsym(dlopen("libcuda.so", RTLD_NOW), "cuInit");
	real_init(flags);
	void *cupti = dlopen(SIMGPU_CUPTI, RTLD_NOW | RTLD_NOLOAD);
	__typeof__(sim_context) *create_context = cupti ? dlsym(cupti, "sim_context") : NULL;
	if (create_context) {
		create_context();
		run_kernel = dlsym(cupti, "sim_kernel");
	}
	return 0;
}

int cuLaunchKernel(void)
{
	if (run_kernel)
		run_kernel("driver_kernel", 0);
	return 0;
}

#define SUCCEEDS(name) \
	int name(void) \
	{ \
		return 0; \
	}

SUCCEEDS(cuDeviceGet)
SUCCEEDS(cuDevicePrimaryCtxRetain)
SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuModuleLoadData)
SUCCEEDS(cuModuleGetFunction)
SUCCEEDS(cuStreamSynchronize)
