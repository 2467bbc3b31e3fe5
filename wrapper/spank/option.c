/* The SPANK plugin: --gpuwrap for srun, sbatch and salloc, and the site's default.
 *
 * It only puts gpuwrap in front of a task's command. What a mode means is decided in
 * wrapper/plugin.go. Every callback succeeds, since a failure could stop srun or drain a node. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shim.h"

/* sbatch and salloc hand the option down to each srun in this variable. */
#define INHERITED_OPTION "SLURM_SPANK__SLURM_SPANK_OPTION_gpuwrap_gpuwrap"
/* The Prolog gets this with SPANK_ before it, and the job with SLURM_SPANK_. */
#define LEASE_VARIABLE "GPUWRAP"

static const char *const modes[] = {"off", "usage", "auto", "trace", "counters"};
/* The option without a value, which leaves the profile to the user's settings. */
static const char plain_mode[] = "on";

static struct mode chosen = {.name = "off"};

static int is_chosen(const char *name)
{
	return strcmp(chosen.name, name) == 0;
}

static const char *find_mode(const char *name)
{
	for (size_t i = 0; i < COUNT(modes); i++)
		if (strcmp(name, modes[i]) == 0)
			return modes[i];
	return NULL;
}

static int take_option(int id, const char *value, int is_on_node)
{
	(void)id;
	/* On its way to a node, a missing value is printed with "%s". */
	int is_plain = !value || !*value || strcmp(value, "(null)") == 0;
	const char *name = is_plain ? plain_mode : find_mode(value);
	if (name) {
		chosen = (struct mode){.name = name, .is_asked = 1};
		return 0;
	}
	if (is_on_node)
		return 0;
	fputs("gpuwrap: --gpuwrap takes off, usage, auto, trace or counters, or no value\n", stderr);
	return -1;
}

/* A wrong argument is only logged by slurmd, as users can do nothing about it. */
static void take_argument(const char *argument)
{
	static const char key[] = "default=";
	const char *name = strncmp(argument, key, strlen(key)) == 0 ? find_mode(argument + strlen(key)) : NULL;
	if (name)
		chosen.name = name;
	else if (spank_context() == S_CTX_SLURMD)
		slurm_error("gpuwrap: ignoring \"%s\" in plugstack.conf; it takes default=off, usage, auto, trace or counters", argument);
}

int slurm_spank_init(spank_t spank, int argc, char **argv)
{
	/* sbatch and salloc know only the options that are registered by this call. */
	static struct spank_option option = {
		.name = "gpuwrap",
		.arginfo = "[MODE]",
		.usage = "run each task under gpuwrap; MODE is off, usage, auto, trace or counters",
		.has_arg = 2,
		.cb = take_option,
	};
	chosen = (struct mode){.name = "off"};
	for (int i = 0; i < argc; i++)
		take_argument(argv[i]);
	spank_option_register(spank, &option);
	locate_program();
	remember_root();
	return 0;
}

/* Runs in srun, sbatch and salloc, before they send their environment. */
static void prepare_submission(spank_t spank)
{
	if (chosen.is_asked) {
		drop_inherited_variables();
		/* This command's own option now stands, and sbatch and salloc hand that down. */
		unsetenv("SLURM_SPANK_" LEASE_VARIABLE);
		spank_job_control_unsetenv(spank, LEASE_VARIABLE);
		/* An srun that makes the allocation speaks for the job, as in "srun --pty bash". */
		if (is_chosen("off") && spank_context() == S_CTX_LOCAL && !getenv("SLURM_JOB_ID"))
			setenv(INHERITED_OPTION, chosen.name, 1);
		else if (is_chosen("off"))
			unsetenv(INHERITED_OPTION);
	}
	if (is_chosen("counters"))
		spank_job_control_setenv(spank, LEASE_VARIABLE, chosen.name, 1);
}

/* Under "sbatch --export=NIL", Slurm may hand the option down to the script's sruns and yet not give it to the script's step. */
static void recover_option(spank_t spank)
{
	char value[32];
	if (!chosen.is_asked && spank_getenv(spank, INHERITED_OPTION, value, sizeof value) == ESPANK_SUCCESS)
		take_option(0, value, 1);
}

int slurm_spank_init_post_opt(spank_t spank, int argc, char **argv)
{
	(void)argc;
	(void)argv;
	if (spank_context() == S_CTX_LOCAL || spank_context() == S_CTX_ALLOCATOR)
		prepare_submission(spank);
	else if (spank_context() == S_CTX_REMOTE)
		recover_option(spank);
	return 0;
}

/* Runs in each task, as its user, just before Slurm executes the command. */
int slurm_spank_task_init(spank_t spank, int argc, char **argv)
{
	(void)argc;
	(void)argv;
	if (!is_chosen("off"))
		wrap_task(spank, chosen);
	return 0;
}
