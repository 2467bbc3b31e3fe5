/* Puts gpuwrap in front of a task's command. internal/task/child/plugin.c is the other side. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shim.h"

/* "PID option|default MODE". The id keeps it from counting for the task's other processes, such as a TaskProlog. */
#define CALL_VARIABLE "GPUWRAP_PLUGIN"
/* The command's first word, where gpuwrap has had to take its place. */
#define COMMAND_VARIABLE "GPUWRAP_PLUGIN_COMMAND"
#define EXTERN_STEP UINT32_C(0xfffffffc)

typedef spank_err_t prepender(spank_t, int, const char *[]);

static struct stat nodes_root;

void remember_root(void)
{
	stat("/", &nodes_root);
}

static int has_variable(spank_t spank, const char *name)
{
	char value[2] = "";
	spank_err_t outcome = spank_getenv(spank, name, value, sizeof value);
	return outcome == ESPANK_NOSPACE || (outcome == ESPANK_SUCCESS && value[0]);
}

static int has_option(spank_t spank, char *name)
{
	struct spank_option option = {.name = name, .has_arg = 1};
	char *value;
	return spank_option_getopt(spank, &option, &value) == ESPANK_SUCCESS;
}

/* If pyxis comes later in plugstack.conf, it is about to hide the gpuwrap that was found. */
static int awaits_pyxis(spank_t spank)
{
	struct stat root;
	if (!has_option(spank, "container-image") && !has_option(spank, "container-name"))
		return 0;
	return stat("/", &root) == 0 && root.st_dev == nodes_root.st_dev && root.st_ino == nodes_root.st_ino;
}

/* Under --multi-prog, the first argument is the file's text, which starts with a comment or with tasks' numbers. */
static int may_be_multi_prog(int argc, char **argv)
{
	static const char blanks[] = " \t\r\n\v\f";
	if (argc < 2)
		return 0;
	const char *text = argv[1] + strspn(argv[1], blanks);
	size_t numbers = strspn(text, "0123456789,-*");
	return text[0] == '#' || (numbers > 0 && strspn(text + numbers, blanks) > 0);
}

/* Returns why the task must run as it is, or NULL once it has been wrapped. */
static const char *insert_program(spank_t spank, struct mode mode)
{
	/* It exists from Slurm 23.11. */
	prepender *prepend = dlsym(RTLD_DEFAULT, "spank_prepend_task_argv");
	int argc = 0;
	char **argv = NULL;
	char **env = NULL;
	if (spank_get_item(spank, S_JOB_ARGV, &argc, &argv) != ESPANK_SUCCESS || argc < 1 || !argv[0] || !argv[0][0] ||
	    spank_get_item(spank, S_JOB_ENV, &env) != ESPANK_SUCCESS)
		return "Slurm does not show the task's command";
	if (argv[0][strlen(argv[0]) - 1] == '/')
		return "--bcast names a directory; give it a file's name";
	if (has_variable(spank, "SLURM_CONTAINER"))
		return "gpuwrap cannot enter Slurm's own --container";
	if (awaits_pyxis(spank))
		return "plugstack.conf lists gpuwrap before pyxis";
	if (!prepend && may_be_multi_prog(argc, argv))
		return "--multi-prog needs Slurm 23.11; put \"gpuwrap --\" in its file";
	const char *program = working_program(env);
	if (!program)
		return "gpuwrap is missing or cannot run on this node, or in this container";

	char call[64];
	snprintf(call, sizeof call, "%d %s %s", (int)getpid(), mode.is_asked ? "option" : "default", mode.name);
	spank_unsetenv(spank, COMMAND_VARIABLE);
	if (spank_setenv(spank, CALL_VARIABLE, call, 1) == ESPANK_SUCCESS) {
		if (prepend && prepend(spank, 1, (const char *[]){program, NULL}) == ESPANK_SUCCESS)
			return NULL;
		/* Earlier releases execute this very array, which has no room to grow. */
		if (!prepend && spank_setenv(spank, COMMAND_VARIABLE, argv[0], 1) == ESPANK_SUCCESS) {
			argv[0] = (char *)program;
			return NULL;
		}
	}
	spank_unsetenv(spank, CALL_VARIABLE);
	return "Slurm would not change the task's command";
}

void wrap_task(spank_t spank, struct mode mode)
{
	uint32_t step;
	if (spank_get_item(spank, S_JOB_STEPID, &step) != ESPANK_SUCCESS || step == EXTERN_STEP)
		return;
	/* The site's default does not so much as start gpuwrap for a step without GPUs. */
	if (!mode.is_asked && !has_variable(spank, "SLURM_GPUS_ON_NODE") && !has_variable(spank, "SLURM_SHARDS_ON_NODE"))
		return;
	const char *obstacle = insert_program(spank, mode);
	int task = 0;
	spank_get_item(spank, S_TASK_ID, &task);
	if (obstacle && mode.is_asked && task == 0)
		dprintf(STDERR_FILENO, "gpuwrap: running unwrapped: %s\n", obstacle);
}
