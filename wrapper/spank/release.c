/* Tells Slurm's loader who the plugin is, and which release it is for.
 *
 * The loader refuses a plugin whose year and month are not its own. The little that
 * this one uses is the same in all the releases below, so it takes the name of the
 * one that loads it. Under any other it keeps that of its headers. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include <slurm/slurm_version.h>

#include "shim.h"

#define QUOTED(text) #text
#define TEXT_OF(macro) QUOTED(macro)

/* One after the other, as Slurm numbers its interface. */
#define RELEASES "22.05 23.02 23.11 24.05 24.11 25.05 25.11 26.05"
#define FIRST_INTERFACE 38

const char plugin_name[] = "gpuwrap";
const char plugin_type[] = "spank";
const unsigned int spank_plugin_version = 1;
unsigned int plugin_version = SLURM_VERSION_NUMBER;

/* "gpuwrap doctor" finds this line in the file, and need not load it. */
const char gpuwrap_releases[] = "gpuwrap-plugin-for: " RELEASES " " TEXT_OF(SLURM_VERSION_NUMBER) "\n";

__attribute__((constructor)) static void take_loaders_release(void)
{
	static const char releases[] = RELEASES;
	const size_t width = sizeof "22.05";
	long (*interface_version)(void) = dlsym(RTLD_DEFAULT, "slurm_api_version");
	if (!interface_version)
		return;
	size_t position = (size_t)((interface_version() >> 16) - FIRST_INTERFACE);
	if (position >= sizeof releases / width)
		return;
	unsigned int year;
	unsigned int month;
	if (sscanf(&releases[position * width], "%u.%u", &year, &month) == 2)
		plugin_version = year << 16 | month << 8;
}
