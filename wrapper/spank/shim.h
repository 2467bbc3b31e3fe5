#ifndef GPUWRAP_SHIM_H
#define GPUWRAP_SHIM_H

#include <stddef.h>

#include <slurm/spank.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* What a task is to get. name is one of the modes, and is_asked means that the user gave the option. */
struct mode {
	const char *name;
	int is_asked;
};

/* Slurm's programs have functions of their own, which these must not meet. */
#pragma GCC visibility push(hidden)

/* program.c */
void locate_program(void);
const char *working_program(char **env);
void drop_inherited_variables(void);

/* task.c */
void remember_root(void);
void wrap_task(spank_t spank, struct mode mode);

#pragma GCC visibility pop

#endif
