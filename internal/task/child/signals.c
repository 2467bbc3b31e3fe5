/* Catches the signals that belong to the workload. os/signal would take
 * milliseconds to register them all, and does not say who sent one. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "child.h"

static int queue = -1;
static struct sigaction go_handler[NSIG];

static int is_fault(int number)
{
	return number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL || number == SIGTRAP ||
	       number == SIGSYS;
}

static void on_signal(int number, siginfo_t *info, void *context)
{
	int sent_by_a_process = info->si_code <= 0;
	int own = sent_by_a_process ? info->si_pid == getpid() : is_fault(number);
	if (own) {
		/* Go's runtime preempts with SIGURG and turns faults into panics.
		 * The wrapper's own SIGPIPE or SIGXFSZ is only a failed write. */
		const struct sigaction *go = &go_handler[number];
		if (number != SIGPIPE && number != SIGXFSZ && go->sa_flags & SA_SIGINFO)
			go->sa_sigaction(number, info, context);
		return;
	}
	int saved = errno;
	struct gw_signal caught = {number, info->si_code == SI_KERNEL};
	if (write(queue, &caught, sizeof caught) < 0) {
		/* The pipe is full: thousands of signals are waiting already. */
	}
	errno = saved;
}

/* Returns a descriptor that yields a struct gw_signal for each signal caught. */
int gw_catch_signals(void)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return -errno;
	queue = ends[1];

	sigset_t caught;
	sigemptyset(&caught);
	struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
	sigfillset(&action.sa_mask);
	for (int number = 1; number < NSIG; number++) {
		/* The terminal stops a whole group for background I/O, the wrapper included. */
		if (number == SIGCHLD || number == SIGTTIN || number == SIGTTOU)
			continue;
		if (sigaction(number, NULL, &go_handler[number]) == 0 && sigaction(number, &action, NULL) == 0)
			sigaddset(&caught, number);
	}
	pthread_sigmask(SIG_UNBLOCK, &caught, NULL);
	return ends[0];
}

/* Ends the process by a signal, whatever its disposition was. */
void gw_die_by(int number)
{
	/* The wrapper's core dump would replace the workload's. */
	prctl(PR_SET_DUMPABLE, 0);
	signal(number, SIG_DFL);
	sigset_t only;
	sigemptyset(&only);
	sigaddset(&only, number);
	pthread_sigmask(SIG_UNBLOCK, &only, NULL);
	raise(number);
	_exit(128 + number);
}
