/* A stand-in for libcuda.so.1 whose calls succeed and do nothing, so that no trace holds its kernels. */
#define SUCCEEDS(name) \
	int name() \
	{ \
		return 0; \
	}

SUCCEEDS(cuInit)
SUCCEEDS(cuDeviceGet)
SUCCEEDS(cuDevicePrimaryCtxRetain)
SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuModuleLoadData)
SUCCEEDS(cuModuleGetFunction)
SUCCEEDS(cuLaunchKernel)
SUCCEEDS(cuStreamSynchronize)
