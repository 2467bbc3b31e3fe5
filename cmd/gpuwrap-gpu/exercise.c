/* Runs empty kernels for a second through the driver's API, so that no CUDA
 * toolkit is needed. It prints their count, or what went wrong. */
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

enum { KERNELS = 100 };

static const char ptx[] = ".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry gpuwrap_doctor() { ret; }\n";

static void *driver;

static void fail(const char *what, int code)
{
	dprintf(1, code ? "%s failed with CUDA error %d\n" : "%s is missing\n", what, code);
	_exit(1);
}

/* Calls a function of the driver by name, and ends the process if that fails. */
#define CALL(name, parameters, ...) \
	do { \
		int(*function) parameters = (int(*) parameters)dlsym(driver, #name); \
		int code = function ? function(__VA_ARGS__) : 0; \
		if (!function || code) \
			fail(#name, code); \
	} while (0)

void gw_exercise(void)
{
	int device = 0;
	void *context = NULL;
	void *module = NULL;
	void *kernel = NULL;
	driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL);
	if (!driver)
		fail("libcuda.so.1", 0);
	CALL(cuInit, (unsigned), 0);
	CALL(cuDeviceGet, (int *, int), &device, 0);
	CALL(cuDevicePrimaryCtxRetain, (void **, int), &context, device);
	CALL(cuCtxSetCurrent, (void *), context);
	CALL(cuModuleLoadData, (void **, const void *), &module, ptx);
	CALL(cuModuleGetFunction, (void **, void *, const char *), &kernel, module, "gpuwrap_doctor");
	for (int i = 0; i < KERNELS; i++) {
		CALL(cuLaunchKernel, (void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, void **),
		     kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
		usleep(1000000 / KERNELS);
	}
	CALL(cuStreamSynchronize, (void *), NULL);
	dprintf(1, "%d\n", KERNELS);
	_exit(0);
}
