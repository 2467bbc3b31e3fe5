/* Starts children with exact control over what they inherit, which os/exec
 * cannot give: it resets ignored signals and has no say in the signal mask. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "child.h"
#include "inherited.h"

#ifndef SYS_close_range
#define SYS_close_range 436
#endif

static void set_dispositions(const sigset_t *ignored)
{
	for (int number = 1; number < NSIG; number++) {
		int ignore = ignored && sigismember(ignored, number) == 1;
		struct sigaction action = {.sa_handler = ignore ? SIG_IGN : SIG_DFL};
		sigaction(number, &action, NULL);
	}
}

int gw_restore_inherited(void)
{
	set_dispositions(&gw_inherited.ignored);
	for (int fd = 0; fd < 3; fd++)
		if (gw_inherited.closed[fd])
			close(fd);
	if (gw_inherited.hidden_stderr)
		dup2(gw_inherited.hidden_stderr, STDERR_FILENO);
	setrlimit(RLIMIT_NOFILE, &gw_inherited.open_files);
	return sigprocmask(SIG_SETMASK, &gw_inherited.blocked, NULL);
}

static int prepare_workload(void)
{
	/* Whoever sends the wrapper SIGKILL means the workload. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	return gw_restore_inherited();
}

/* Makes the files descriptors 0 to count - 1, and closes all others. */
static int keep_only(const int *files, int count)
{
	int moved[GW_MAX_FILES];
	/* The files are first moved out of the way, as one may have another's number. */
	for (int i = 0; i < count; i++) {
		moved[i] = fcntl(files[i], F_DUPFD_CLOEXEC, count);
		if (moved[i] < 0)
			return -1;
	}
	for (int i = 0; i < count; i++)
		if (dup2(moved[i], i) < 0)
			return -1;
	/* close_range needs Linux 5.9. */
	if (syscall(SYS_close_range, count, ~0U, 0) < 0)
		for (rlim_t fd = (rlim_t)count; fd < gw_inherited.open_files.rlim_cur && fd < 65536; fd++)
			close((int)fd);
	return 0;
}

static int prepare_helper(const struct gw_spawn *spec)
{
	set_dispositions(NULL);
	int joined = spec->group ? setpgid(0, spec->group) : setsid();
	if (joined < 0)
		return -1;
	if (spec->expendable) {
		int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
		if (score >= 0 && write(score, "1000", 4) < 0)
			errno = 0; /* the helper runs all the same */
	}
	if (keep_only(spec->files, spec->file_count) < 0)
		return -1;
	setrlimit(RLIMIT_NOFILE, &gw_inherited.open_files);
	/* Slurm may send the job's signals, any of them, to every process. */
	sigset_t blocked;
	sigfillset(&blocked);
	sigdelset(&blocked, SIGCHLD);
	if (spec->service) {
		sigemptyset(&blocked);
		signal(SIGUSR1, SIG_IGN);
		signal(SIGUSR2, SIG_IGN);
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	}
	return sigprocmask(SIG_SETMASK, &blocked, NULL);
}

/* Runs in the child, and returns only after a failure, with the error number. */
static int become(const struct gw_spawn *spec)
{
	int prepared = spec->workload ? prepare_workload() : prepare_helper(spec);
	if (prepared < 0)
		return errno;
	execve(spec->path, spec->argv, spec->envp);
	if (errno == ENOEXEC && spec->workload && !gw_plugin_call.is_made) {
		/* As execvp does, take a file with no "#!" for a shell script. Slurm does not. */
		spec->argv[-1] = "/bin/sh";
		spec->argv[0] = (char *)spec->path;
		execve("/bin/sh", spec->argv - 1, spec->envp);
	}
	return errno;
}

static void tell_id(struct gw_spawn *spec, pid_t pid)
{
	__atomic_store_n(&spec->pid, pid, __ATOMIC_RELEASE);
}

/* Returns 0 once the exec has succeeded, or else the error number. The caller
 * reaps the child in either case. */
int gw_spawn(struct gw_spawn *spec)
{
	sigset_t all, previous;
	volatile int failure = 0;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &previous);
	pid_t pid = vfork();
	if (pid == 0) {
		/* Until its exec, the child shares the wrapper's memory. */
		tell_id(spec, (pid_t)syscall(SYS_getpid));
		failure = become(spec);
		_exit(127);
	}
	if (pid < 0)
		failure = errno;
	/* The child may have been killed before it could tell. */
	tell_id(spec, pid < 0 ? GW_FORK_FAILED : pid);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	return failure;
}

/* Waits for a child to end and returns its id, without reaping it. Returns -1 if
 * there is no child. */
int gw_await_ended_child(void)
{
	siginfo_t info;
	while (waitid(P_ALL, 0, &info, WEXITED | WNOWAIT) < 0)
		if (errno != EINTR)
			return -1;
	return info.si_pid;
}
