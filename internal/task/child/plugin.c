/* gpuwrap as Slurm's plugin starts it: with a task's command for its arguments, and the rest
 * in two variables. wrapper/spank/task.c is the other side.
 *
 * The task must find its command, and fail to, just as it would without the plugin. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "child.h"
#include "inherited.h"

struct gw_plugin_call gw_plugin_call;

/* Puts /dev/null in stderr's place, so that not even Go's runtime can be heard. The workload gets the real one. */
static void hide_stderr(void)
{
	int kept = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (kept < 0)
		return;
	gw_inherited.hidden_stderr = kept;
	int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
	if (null < 0)
		return;
	dup2(null, STDERR_FILENO);
	close(null);
}

/* Fills in gw_plugin_call, and returns whether the plugin has started this very process. */
int gw_read_plugin_call(char **argv)
{
	const char *call = getenv(GW_PLUGIN_VARIABLE);
	int pid;
	char source[16];
	if (!call || sscanf(call, "%d %15s %15s", &pid, source, gw_plugin_call.mode) != 3 || pid != getpid())
		return 0;
	gw_plugin_call.is_asked = strcmp(source, "option") == 0;
	gw_plugin_call.first_word = getenv(GW_PLUGIN_COMMAND_VARIABLE);
	if (!gw_plugin_call.first_word && !argv[1])
		return 0;
	gw_plugin_call.is_made = 1;
	if (strcmp(gw_plugin_call.mode, GW_PLUGIN_SILENT_MODE) == 0)
		hide_stderr();
	return 1;
}

/* Searches as Slurm does: PATH counts even for a name with a slash, any file that is no directory
 * ends the search, and the working directory comes last. The result lasts until the next call. */
const char *gw_task_path(const char *name)
{
	static char path[2 * PATH_MAX];
	char here[PATH_MAX];
	if (name[0] == '.' && getcwd(here, sizeof here)) {
		snprintf(path, sizeof path, "%s/%s", here, name);
		return path;
	}
	const char *dirs = name[0] == '/' ? NULL : getenv("PATH");
	for (size_t span; dirs && *dirs; dirs += span + (dirs[span] != '\0')) {
		struct stat file;
		span = strcspn(dirs, ":");
		snprintf(path, sizeof path, "%.*s/%s", (int)span, dirs, name);
		if (span > 0 && stat(path, &file) == 0 && !S_ISDIR(file.st_mode))
			return path;
	}
	return name;
}

/* Ends as a task does whose command cannot be executed: with Slurm's line, and the error's number for a status. */
void gw_fail_as_task(const char *path, int failure)
{
	int output = gw_inherited.hidden_stderr ?: STDERR_FILENO;
	char line[256] = "";
	FILE *script = failure == ENOENT ? fopen(path, "re") : NULL;
	if (script && fgets(line, sizeof line, script) && strncmp(line, "#!", 2) == 0)
		dprintf(output, "slurmstepd: error: execve(): bad interpreter(%.*s): %s\n", (int)strcspn(line + 2, "\n"), line + 2, strerror(failure));
	else
		dprintf(output, "slurmstepd: error: execve(): %s: %s\n", path, strerror(failure));
	_exit(failure);
}

/* Replaces gpuwrap with the command, whose path is argv[0]. */
void gw_become_task(char **argv, char **envp)
{
	gw_restore_inherited();
	execve(argv[0], argv, envp);
	gw_fail_as_task(argv[0], errno);
}

/* Does that before Go's runtime has started, given gpuwrap's own arguments. */
void gw_become_task_early(char **argv)
{
	if (gw_plugin_call.first_word)
		argv[0] = (char *)gw_plugin_call.first_word;
	else
		argv++;
	argv[0] = (char *)gw_task_path(argv[0]);
	unsetenv(GW_PLUGIN_VARIABLE);
	unsetenv(GW_PLUGIN_COMMAND_VARIABLE);
	gw_become_task(argv, environ);
}
