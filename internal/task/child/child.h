#ifndef GPUWRAP_CHILD_H
#define GPUWRAP_CHILD_H

#include <stdint.h>

/* The names under which gpuwrap runs itself as one of its idle helpers. */
#define GW_CANARY "signal-canary"
#define GW_WITNESS "oom-witness"
#define GW_PLACEHOLDER "--nsys-placeholder"
#define GW_PLACEHOLDER_NAME "nsys-idle"

/* The descriptor on which such a helper talks to the wrapper. */
#define GW_HELPER_FD 3

#define GW_MAX_FILES 4
#define GW_FORK_FAILED (-1)

struct gw_spawn {
	const char *path;
	/* argv[-1] must exist: a script with no "#!" needs room for the shell. */
	char **argv;
	char **envp;
	/* A workload inherits what the wrapper inherited; a helper gets only files. */
	int workload;
	int files[GW_MAX_FILES];
	int file_count;
	/* A helper joins this process group, or starts a session if it is 0. */
	int group;
	int expendable;
	/* A service is a helper that does the job's own work, and takes signals. */
	int service;
	/* The result of the fork, for other threads to read while the exec goes on:
	 * 0 at first, and then the child's id or GW_FORK_FAILED. */
	int32_t pid;
};

struct gw_signal {
	int32_t number;
	int32_t from_terminal;
};

int gw_spawn(struct gw_spawn *spec);
int gw_await_ended_child(void);
int gw_catch_signals(void);
int gw_is_indispensable(void);
void gw_die_by(int number);

#endif
