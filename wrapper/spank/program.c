/* Finds gpuwrap, and asks it questions within a time limit. cmd/gpuwrap/plugin.go answers them. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shim.h"

/* Where etc/enroot.fstab puts it in a container. */
#define IN_CONTAINER "/opt/gpuwrap/bin/gpuwrap"
/* Every answer ends with this word and a NUL, which no other program and no older gpuwrap would print. */
#define LAST_WORD "gpuwrap-plugin-1"
/* This allows for a cold network file system, and for a node that is heavily loaded. */
#define PATIENCE_MS 20000
#define LONGEST_ANSWER (1 << 20)

/* It is empty if the plugin does not know its own path. */
static char installed[PATH_MAX];

/* The plugin is PREFIX/libexec/gpuwrap/spank_gpuwrap.so, or a link to that. A container would hide it, so this runs early. */
void locate_program(void)
{
	Dl_info self;
	char prefix[PATH_MAX];
	installed[0] = '\0';
	if (!dladdr(installed, &self) || !realpath(self.dli_fname, prefix))
		return;
	for (int level = 0; level < 3; level++) {
		char *slash = strrchr(prefix, '/');
		if (!slash)
			return;
		*slash = '\0';
	}
	if (snprintf(installed, sizeof installed, "%s/bin/gpuwrap", prefix) >= (int)sizeof installed)
		installed[0] = '\0';
}

/* Returns the child's id, or 0. It gets nothing of the task's input or output. */
static pid_t start(const char *program, const char *question, char **env, int output)
{
	char *argv[] = {(char *)program, (char *)question, NULL};
	posix_spawn_file_actions_t files;
	pid_t pid = 0;
	if (posix_spawn_file_actions_init(&files) != 0)
		return 0;
	int failed = posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO) ||
		     posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0) ||
		     posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0) ||
		     posix_spawn(&pid, program, &files, NULL, argv, env);
	posix_spawn_file_actions_destroy(&files);
	return failed ? 0 : pid;
}

/* Reads until the pipe closes. Returns the length, or -1 if the writer is too slow or says too much. */
static ssize_t read_answer(int input, char *answer)
{
	struct pollfd readable = {.fd = input, .events = POLLIN};
	for (ssize_t length = 0; length < LONGEST_ANSWER;) {
		int ready = poll(&readable, 1, PATIENCE_MS);
		if (ready < 0 && errno == EINTR)
			continue;
		ssize_t got = ready > 0 ? read(input, answer + length, (size_t)(LONGEST_ANSWER - length)) : -1;
		if (got <= 0)
			return got == 0 ? length : -1;
		length += got;
	}
	return -1;
}

/* The workload must not inherit a child. One that hangs in the kernel is left all the same. */
static void dispose_of(pid_t pid)
{
	if (waitpid(pid, NULL, WNOHANG) != 0)
		return;
	kill(pid, SIGKILL);
	for (int tries = 0; tries < 5000 && waitpid(pid, NULL, WNOHANG) == 0; tries++)
		usleep(200);
}

/* Returns words that each end in NUL, the last of which is LAST_WORD, or else NULL. The caller frees them. */
static char *ask(const char *program, const char *question, char **env)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return NULL;
	char *answer = malloc(LONGEST_ANSWER);
	pid_t pid = answer ? start(program, question, env, ends[1]) : 0;
	close(ends[1]);
	ssize_t last = (pid ? read_answer(ends[0], answer) : -1) - (ssize_t)sizeof LAST_WORD;
	close(ends[0]);
	if (pid)
		dispose_of(pid);
	if (last >= 0 && (last == 0 || answer[last - 1] == '\0') && memcmp(answer + last, LAST_WORD, sizeof LAST_WORD) == 0)
		return answer;
	free(answer);
	return NULL;
}

/* Returns a gpuwrap that has just run here with the task's environment, or NULL. A failed exec would be the task's end. */
const char *working_program(char **env)
{
	const char *const programs[] = {installed, IN_CONTAINER};
	for (size_t i = 0; i < COUNT(programs); i++) {
		char *answer = ask(programs[i], "--plugin-ready", env);
		if (answer) {
			free(answer);
			return programs[i];
		}
	}
	return NULL;
}

/* Takes out of this process's environment what a wrapper above it has put in. That describes another
 * task, and a container may lack the libraries that it names. */
void drop_inherited_variables(void)
{
	if (!getenv("GPUWRAP_SET") && !getenv("GPUWRAP_SESSION"))
		return;
	char *answer = ask(installed, "--plugin-undo", environ);
	for (char *word = answer, *next; word && strcmp(word, LAST_WORD) != 0; word = next) {
		next = word + strlen(word) + 1;
		char *equals = strchr(word, '=');
		if (equals) {
			*equals = '\0';
			setenv(word, equals + 1, 1);
		} else {
			unsetenv(word);
		}
	}
	free(answer);
}
