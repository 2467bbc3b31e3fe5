/* What must happen before any library constructor and before Go's runtime. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "child.h"
#include "inherited.h"

struct gw_inherited gw_inherited;

static void remember_inherited_state(void)
{
	sigprocmask(SIG_BLOCK, NULL, &gw_inherited.blocked);
	sigemptyset(&gw_inherited.ignored);
	for (int number = 1; number < NSIG; number++) {
		struct sigaction action;
		if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
			sigaddset(&gw_inherited.ignored, number);
	}
	getrlimit(RLIMIT_NOFILE, &gw_inherited.open_files);
	for (int fd = 0; fd < 3; fd++)
		gw_inherited.closed[fd] = fcntl(fd, F_GETFD) < 0;
}

static void send_to_wrapper(const void *data, size_t size)
{
	for (const char *next = data; size > 0;) {
		ssize_t sent = write(GW_HELPER_FD, next, size);
		if (sent < 0 && errno == EINTR)
			continue;
		if (sent <= 0)
			_exit(1);
		next += sent;
		size -= (size_t)sent;
	}
}

/* Helpers end when the wrapper closes its end, or dies. */
static unsigned char receive_from_wrapper(void)
{
	unsigned char byte;
	ssize_t got;
	do
		got = read(GW_HELPER_FD, &byte, 1);
	while (got < 0 && errno == EINTR);
	if (got <= 0)
		_exit(0);
	return byte;
}

/* The canary starts with every signal blocked. Asked about one, it says whether
 * that signal has come since the last question. */
static void run_canary(void)
{
	prctl(PR_SET_NAME, GW_CANARY);
	for (;;) {
		const struct timespec now = {0, 0};
		sigset_t asked;
		sigemptyset(&asked);
		sigaddset(&asked, receive_from_wrapper());
		unsigned char heard = sigtimedwait(&asked, NULL, &now) > 0;
		send_to_wrapper(&heard, 1);
	}
}

/* The placeholder hands over the environment that nsys prepared, and keeps the
 * session alive. Running this early spares it nsys's preloaded constructors,
 * which take 220 MB in some releases. */
static void run_placeholder(char **envp)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	prctl(PR_SET_NAME, GW_PLACEHOLDER_NAME);
	for (; *envp; envp++)
		if (**envp)
			send_to_wrapper(*envp, strlen(*envp) + 1);
	send_to_wrapper("", 1);
	for (;;)
		receive_from_wrapper();
}

/* Reads the line "oom_kill N" of the cgroup's file, which is the witness's stdin. */
static long count_oom_kills(void)
{
	static const char label[] = "\noom_kill ";
	char events[512] = "\n";
	if (pread(STDIN_FILENO, events + 1, sizeof events - 2, 0) < 0)
		return -1;
	const char *line = strstr(events, label);
	return line ? atol(line + sizeof label - 1) : -1;
}

/* The witness waits for the wrapper's death. Slurm may end it a moment later, so it has everything ready. */
static void run_witness(const char *message, char **marks)
{
	prctl(PR_SET_NAME, GW_WITNESS);
	struct pollfd wrapper = {.fd = GW_HELPER_FD, .events = POLLIN};
	/* The count rises just before the kill, so it is compared with one that is a second or two old. */
	long older = count_oom_kills();
	long newer = older;
	while (poll(&wrapper, 1, 1000) <= 0) {
		older = newer;
		newer = count_oom_kills();
	}
	if (older < 0 || count_oom_kills() <= older)
		_exit(0);
	int status = write(STDERR_FILENO, message, strlen(message)) < 0;
	/* A mark may be on storage that hangs, and nobody should wait for the job's output meanwhile. */
	close(STDERR_FILENO);
	for (; *marks; marks++)
		close(open(*marks, O_WRONLY | O_CREAT | O_EXCL, 0600));
	_exit(status);
}

static void before_everything(int argc, char **argv, char **envp)
{
	if (argc == 1 && strcmp(argv[0], GW_CANARY) == 0)
		run_canary();
	if (argc >= 2 && strcmp(argv[0], GW_WITNESS) == 0)
		run_witness(argv[1], argv + 2);
	if (argc == 2 && strcmp(argv[1], GW_PLACEHOLDER) == 0)
		run_placeholder(envp);
	remember_inherited_state();
}

__attribute__((section(".preinit_array"), used)) static void (*const preinit)(int, char **, char **) = before_everything;
