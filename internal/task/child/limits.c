/* Runs the workload in gpuwrap's place under limits that are too low for Go's
 * runtime, which would end the process before any Go code could fall back. */
#define _GNU_SOURCE
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/resource.h>
#include <unistd.h>

#include "child.h"

#define MIB (1ull << 20)
/* What the wrapper and its helpers may need, with room to spare. */
#define THREADS 48
#define ADDRESS_SPACE (1280 * MIB)
#define DATA (128 * MIB)
#define DESCRIPTORS 32
/* Below this limit on threads, it is worth a trial to see how many are left. */
#define FEW_THREADS 4096

static int is_indispensable;

int gw_is_indispensable(void)
{
	return is_indispensable;
}

static rlim_t limit_on(int resource)
{
	struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
	getrlimit(resource, &limit);
	return limit.rlim_cur;
}

/* Each thread starts the next, so that all of them exist at once. Returns how many could not be started. */
static void *start_threads(void *remaining)
{
	pthread_attr_t small;
	pthread_t next;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 256 << 10);
	if (remaining && pthread_create(&next, &small, start_threads, (char *)remaining - 1) == 0)
		pthread_join(next, &remaining);
	pthread_attr_destroy(&small);
	return remaining;
}

/* Returns ulimit's option for a limit that is too low, or NULL. */
static const char *low_limit(void)
{
	rlim_t stack = limit_on(RLIMIT_STACK);
	rlim_t stacks = THREADS / 2 * (stack == RLIM_INFINITY ? 2 * MIB : stack);
	if (limit_on(RLIMIT_AS) < ADDRESS_SPACE + stacks)
		return "-v";
	if (limit_on(RLIMIT_DATA) < DATA + stacks)
		return "-d";
	if (limit_on(RLIMIT_NOFILE) < DESCRIPTORS)
		return "-n";
	if (limit_on(RLIMIT_NPROC) <= FEW_THREADS && start_threads((void *)THREADS))
		return "-u";
	return NULL;
}

/* A switch is on unless its value is empty or reads as 0, false, no or off. */
static int is_on(const char *value)
{
	return value && *value && *value != '0' && !strchr("fFnN", *value) && strcasecmp(value, "off") != 0;
}

/* Recognises --FLAG and --FLAG=VALUE. */
static int turns_on(const char *argument, const char *flag)
{
	size_t length = strlen(flag);
	argument += strspn(argument, "-");
	if (strncmp(argument, flag, length) != 0)
		return 0;
	const char *rest = argument + length;
	return *rest == '\0' || (*rest == '=' && is_on(rest + 1));
}

static void become_workload(char **workload)
{
	execvp(workload[0], workload);
	/* srun also looks in the working directory. */
	if (errno == ENOENT && getenv("SLURM_STEP_ID"))
		execv(workload[0], workload);
	int failure = errno;
	dprintf(STDERR_FILENO, "gpuwrap: %s: %s\n", workload[0], strerror(failure));
	_exit(failure == ENOENT ? 127 : 126);
}

/* Says so if gpuwrap has to step aside. */
static int lacks_room(void)
{
	/* Each arena of malloc would reserve 64 MiB. */
	mallopt(M_ARENA_MAX, 1);
	const char *option = is_indispensable ? NULL : low_limit();
	if (option)
		dprintf(STDERR_FILENO, "gpuwrap: running unwrapped: ulimit %s leaves gpuwrap too little room\n", option);
	return option != NULL;
}

static int variables_make_indispensable(void)
{
	return is_on(getenv("GPUWRAP_RAY")) || is_on(getenv("GPUWRAP_TORCH_DISTRIBUTED"));
}

static void check_plugin_call(char **argv)
{
	int is_wanted = gw_plugin_call.is_asked && strcmp(gw_plugin_call.mode, GW_PLUGIN_SILENT_MODE) != 0;
	is_indispensable = is_wanted && variables_make_indispensable();
	if (lacks_room())
		gw_become_task_early(argv);
}

/* Returns whether the command line names a workload. */
static int check_command_line(int argc, char **argv)
{
	/* Only a wrapper's command line starts with a flag or "--". */
	if (argc < 2 || argv[1][0] != '-')
		return 0;
	is_indispensable = variables_make_indispensable();
	int dashes = 1;
	for (; dashes < argc && strcmp(argv[dashes], "--") != 0; dashes++)
		if (turns_on(argv[dashes], "ray") || turns_on(argv[dashes], "torch-distributed"))
			is_indispensable = 1;
	int has_workload = dashes + 1 < argc;
	if (has_workload && lacks_room())
		become_workload(argv + dashes + 1);
	return has_workload;
}

/* Recognises the plugin's questions, and a worker of torchrun or its like, which drop the "--". */
static int serves_a_task(int argc, char **argv)
{
	return getenv("LOCAL_RANK") || (argc == 2 && strncmp(argv[1], GW_PLUGIN_QUESTION, strlen(GW_PLUGIN_QUESTION)) == 0);
}

__attribute__((constructor)) static void check_limits(int argc, char **argv)
{
	if (gw_read_plugin_call(argv))
		check_plugin_call(argv);
	else if (!check_command_line(argc, argv) && !serves_a_task(argc, argv))
		return;
	/* Go reads this array, even if a preloaded library has since given "environ" another. */
	gw_hide_tunings(argv + argc + 1);
}
