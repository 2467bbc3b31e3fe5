#ifndef GPUWRAP_INHERITED_H
#define GPUWRAP_INHERITED_H

#include <signal.h>
#include <sys/resource.h>

/* The state that the wrapper was started with, and that Go's runtime changes. */
struct gw_inherited {
	sigset_t blocked;
	sigset_t ignored;
	struct rlimit open_files;
	/* Which of stdin, stdout and stderr were closed. */
	int closed[3];
	/* The descriptor to which stderr has been moved, or 0. */
	int hidden_stderr;
};

extern struct gw_inherited gw_inherited;

/* Gives that state back to a process that is about to execute the workload. */
int gw_restore_inherited(void);

#endif
