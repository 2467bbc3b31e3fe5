/* A limit on memory that a program sets for itself is meant for what it would use
 * without nsys. So nsys's share is added, and the program reads back what it asked for.
 *
 * A forked child has nsys's mappings too, and keeps the allowance. A new program does not. */
#include "guard.h"

struct allowance {
	int resource;
	rlim_t share;
	struct rlimit asked;
	struct rlimit given;
};

/* About what nsys adds to a process's address space, and how much of that is writable. */
static struct allowance allowances[] = {{.resource = RLIMIT_AS, .share = 640 * MIB}, {.resource = RLIMIT_DATA, .share = 256 * MIB}};

static int kernel_prlimit(pid_t pid, int resource, const struct rlimit *wanted, struct rlimit *old)
{
	return (int)raw_syscall(SYS_prlimit64, pid, resource, (long)wanted, (long)old, 0, 0);
}

static struct rlimit as_asked(const struct allowance *allowance, struct rlimit actual)
{
	if (actual.rlim_cur == allowance->given.rlim_cur)
		actual.rlim_cur = allowance->asked.rlim_cur;
	if (actual.rlim_max == allowance->given.rlim_max)
		actual.rlim_max = allowance->asked.rlim_max;
	return actual;
}

static rlim_t add_up_to(rlim_t limit, rlim_t share, rlim_t ceiling)
{
	return limit < ceiling && ceiling - limit > share ? limit + share : ceiling;
}

/* Adds the share to each value that the program changes. It has seen the actual limit without the share. */
static struct rlimit widen(const struct allowance *allowance, struct rlimit asked, struct rlimit seen, struct rlimit actual)
{
	struct rlimit given = actual;
	/* The kernel must still refuse to raise a hard limit, where it would have. */
	if (asked.rlim_max != seen.rlim_max)
		given.rlim_max = add_up_to(asked.rlim_max, allowance->share, asked.rlim_max < seen.rlim_max ? actual.rlim_max : RLIM_INFINITY);
	if (asked.rlim_cur != seen.rlim_cur)
		given.rlim_cur = add_up_to(asked.rlim_cur, allowance->share, given.rlim_max);
	if (given.rlim_cur > given.rlim_max)
		given.rlim_cur = given.rlim_max;
	return given;
}

static struct allowance *find_allowance(pid_t pid, int resource)
{
	for (size_t i = 0; is_nsys_mapped() && i < COUNT(allowances); i++)
		if (allowances[i].resource == resource && (pid == 0 || pid == getpid()))
			return &allowances[i];
	return NULL;
}

int prlimit_with_allowance(pid_t pid, int resource, const struct rlimit *wanted, struct rlimit *old)
{
	struct allowance *allowance = find_allowance(pid, resource);
	struct rlimit actual;
	int is_invalid = allowance && wanted && wanted->rlim_cur > wanted->rlim_max;
	if (!allowance || is_invalid || kernel_prlimit(0, resource, NULL, &actual) != 0)
		return kernel_prlimit(pid, resource, wanted, old);
	struct rlimit seen = as_asked(allowance, actual);
	if (wanted) {
		struct rlimit given = widen(allowance, *wanted, seen, actual);
		if (kernel_prlimit(0, resource, &given, NULL) != 0)
			return -1;
		allowance->asked = *wanted;
		allowance->given = given;
	}
	if (old)
		*old = seen;
	return 0;
}

/* A hard limit could not be raised again if the exec fails, so only the soft one changes. */
static void change_soft_limit(int resource, rlim_t from, rlim_t to)
{
	struct rlimit limit;
	int saved = errno;
	if (from != to && kernel_prlimit(0, resource, NULL, &limit) == 0 && limit.rlim_cur == from) {
		limit.rlim_cur = to;
		kernel_prlimit(0, resource, &limit, NULL);
	}
	errno = saved;
}

void withdraw_allowances(void)
{
	for (size_t i = 0; i < COUNT(allowances); i++)
		change_soft_limit(allowances[i].resource, allowances[i].given.rlim_cur, allowances[i].asked.rlim_cur);
}

void restore_allowances(void)
{
	for (size_t i = 0; i < COUNT(allowances); i++)
		change_soft_limit(allowances[i].resource, allowances[i].asked.rlim_cur, allowances[i].given.rlim_cur);
}
