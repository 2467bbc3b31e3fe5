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

/* How Slurm's plugin tells gpuwrap what to do. */
#define GW_PLUGIN_VARIABLE "GPUWRAP_PLUGIN"
#define GW_PLUGIN_COMMAND_VARIABLE "GPUWRAP_PLUGIN_COMMAND"
#define GW_PLUGIN_SILENT_MODE "usage"
/* How each of the plugin's questions begins. */
#define GW_PLUGIN_QUESTION "--plugin-"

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

struct gw_plugin_call {
	/* The rest is valid only if the plugin has started this process. */
	int is_made;
	int is_asked;
	char mode[16];
	/* The command's first word, or NULL if that is among the arguments. */
	const char *first_word;
};

extern struct gw_plugin_call gw_plugin_call;

/* The user's entries for the variables that tune Go's runtime, or NULL. environ.WithoutGoTuning has the same names. */
#define GW_TUNINGS 5
extern const char *gw_hidden_tunings[GW_TUNINGS];
void gw_hide_tunings(char **envp);

int gw_read_plugin_call(char **argv);
const char *gw_task_path(const char *name);
void gw_fail_as_task(const char *path, int failure);
void gw_become_task(char **argv, char **envp);
void gw_become_task_early(char **argv);

int gw_spawn(struct gw_spawn *spec);
int gw_await_ended_child(void);
int gw_catch_signals(void);
int gw_is_indispensable(void);
void gw_die_by(int number);

#endif
