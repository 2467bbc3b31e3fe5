/* A stand-in for nsys's CUDA injection library: it loads the CUPTI beside it. */
#include <dlfcn.h>
#include <stdlib.h>

int InitializeInjection(void)
{
	void (*tear_down)(void);
	*(void **)&tear_down = dlsym(dlopen(getenv("CUPTI_STUB"), RTLD_NOW), "stub_tear_down");
	atexit(tear_down);
	return 1;
}
