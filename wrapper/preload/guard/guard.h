/* The guard library stands between a workload and nsys.
 *
 * It is loaded in two ways. From LD_PRELOAD it is in every process, where it
 * starts no thread and keeps no descriptor. As CUDA_INJECTION64_PATH and
 * NVTX_INJECTION64_PATH it hears when a process starts CUDA or calls NVTX, and
 * only then lets nsys in.
 *
 * internal/task/nsys sets the variables, and writes the files, that it reads. */
#ifndef GPUWRAP_GUARD_H
#define GPUWRAP_GUARD_H

#include <sys/resource.h>

#include "../common.h"

#define SESSION_VARIABLE "GPUWRAP_SESSION"

#define MIB (1ull << 20)

/* session.c: the session's files. */
enum reach { SESSION_GONE, SESSION_FENCED_OFF, SESSION_STOPPED, SESSION_REACHABLE };
enum reach session_reach(void);
void leave_link(const char *name, const char *text);
int open_roster(void);
void take_seat(void);
void leave_seat_to_parent(void);
extern struct guard_library guard;

/* admission.c: whether nsys may enter. */
enum obstacle find_obstacle(void);

/* entry.c: letting it in. */
extern const struct flush_library *_Atomic flusher;
void escape_from_nsys(enum obstacle);
int is_nsys_mapped(void);

/* rebind.c: changing what a loaded library calls. */
struct binding {
	const char *name;
	void *function;
};
void rebind_library(const void *address_within, const struct binding *bindings, size_t count);
void rebind_other_libraries(const struct binding *bindings, size_t count);

/* confine.c: what nsys calls in place of the C library. */
void confine_nsys(const void *address_within);

/* descriptors.c: the list of nsys's descriptors. */
int shelter_descriptor(int fd);
void release_descriptor(int fd);
int is_sheltered(int fd);
int next_sheltered(unsigned first);

/* limits.c: room for nsys under the program's own limits. */
int prlimit_with_allowance(pid_t pid, int resource, const struct rlimit *wanted, struct rlimit *old);
void withdraw_allowances(void);
void restore_allowances(void);

/* interpose.c: what the program calls in place of the C library. */
long raw_syscall(long number, long a, long b, long c, long d, long e, long f);
void interpose_late(void);

#endif
