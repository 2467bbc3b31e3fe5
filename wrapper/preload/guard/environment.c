/* Takes the session out of the environment of a process that has no use for it.
 *
 * The workload's children inherit nsys's variables wherever and whenever they
 * run: on another node through srun, in a container, or after nsys has died or
 * ended. Under --inject=all, nsys would make each of them exit. A second profiler
 * that the workload starts, such as Ray's "nsight" plugin, needs them gone too.
 *
 * This constructor runs before nsys's, which does nothing once its variables
 * are gone. */
#include "guard.h"

#define ADDED_VARIABLE "GPUWRAP_SESSION_VARIABLES"
#define PRELOADED_VARIABLE "GPUWRAP_SESSION_PRELOAD"

extern char **environ;

/* These edit the array itself: bash replaces setenv and unsetenv with its own,
 * which do not work before main. */
static char **find_variable(const char *name, size_t length)
{
	for (char **entry = environ; entry && *entry; entry++)
		if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
			return entry;
	return NULL;
}

static void remove_variable(const char *name, size_t length)
{
	for (char **entry = find_variable(name, length); entry && *entry; entry++)
		entry[0] = entry[1];
}

static int is_listed(const char *list, const char *item, size_t length)
{
	for (size_t span; *list; list += span + (list[span] != '\0')) {
		span = strcspn(list, ":");
		if (span == length && strncmp(list, item, length) == 0)
			return 1;
	}
	return 0;
}

static void remove_preloads(const char *ours)
{
	static const char name[] = "LD_PRELOAD";
	char **entry = find_variable(name, sizeof name - 1);
	char *kept = entry ? strdup(*entry) : NULL;
	if (!kept)
		return;
	char *first = kept + sizeof name;
	char *end = first;
	const char *item = *entry + sizeof name;
	for (size_t span; *item; item += span + (item[span] != '\0')) {
		span = strcspn(item, ": ");
		if (span == 0 || is_listed(ours, item, span))
			continue;
		if (end > first)
			*end++ = ':';
		end = mempcpy(end, item, span);
	}
	*end = '\0';
	*entry = kept;
	if (end == first) {
		remove_variable(name, sizeof name - 1);
		free(kept);
	}
}

static void leave_session(void)
{
	const char *names = getenv(ADDED_VARIABLE);
	const char *preloaded = getenv(PRELOADED_VARIABLE);
	if (!names || !preloaded)
		return;
	remove_preloads(preloaded);
	for (size_t span; *names; names += span + (names[span] != '\0')) {
		span = strcspn(names, " ");
		remove_variable(names, span);
	}
	remove_variable(ADDED_VARIABLE, sizeof ADDED_VARIABLE - 1);
	remove_variable(PRELOADED_VARIABLE, sizeof PRELOADED_VARIABLE - 1);
}

/* If this process is a profiler, returns its name, and says whether it will run a program. */
static const char *profiler_name(int argc, char **argv, int *profiles)
{
	static const char *const profilers[] = {"ncu", "nv-nsight-cu-cli", "nvprof", "compute-sanitizer", "cuda-gdb"};
	const char *name = program_invocation_short_name;
	*profiles = 1;
	for (size_t i = 0; i < COUNT(profilers); i++)
		if (strcmp(name, profilers[i]) == 0)
			return name;
	if (strcmp(name, "nsys") != 0)
		return NULL;
	*profiles = argc > 1 && (strcmp(argv[1], "profile") == 0 || strcmp(argv[1], "launch") == 0);
	return name;
}

__attribute__((constructor)) static void check_environment(int argc, char **argv)
{
	int saved = errno;
	int profiles;
	if (!getenv(SESSION_VARIABLE))
		return;
	const char *profiler = profiler_name(argc, argv, &profiles);
	enum reach reach = session_reach();
	if (profiler && profiles)
		leave_link("profiler", profiler);
	if (reach == SESSION_FENCED_OFF)
		leave_link("container", program_invocation_short_name);
	/* An agent that is stopped may go on, and matters only once nsys is in the process. */
	int is_harmless = reach == SESSION_STOPPED && !strstr(getenv(PRELOADED_VARIABLE) ?: "", "libToolsInjection");
	if (profiler || (reach != SESSION_REACHABLE && !is_harmless))
		leave_session();
	errno = saved;
}

/* ASan ends a program in which any library was preloaded ahead of it. ASAN_OPTIONS
 * says the same as this, but scripts often replace that. */
EXPORT const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}
