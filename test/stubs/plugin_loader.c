/* Loads a SPANK plugin as a Slurm with the given interface number would, and prints the release that the plugin claims. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static long interface;

long slurm_api_version(void)
{
	return interface << 16;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	interface = atol(argv[2]);
	void *plugin = dlopen(argv[1], RTLD_LAZY);
	if (!plugin) {
		puts(dlerror());
		return 1;
	}
	const unsigned int *version = dlsym(plugin, "plugin_version");
	printf("%u.%02u", *version >> 16, *version >> 8 & 0xff);
	return 0;
}
