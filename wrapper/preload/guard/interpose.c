/* The C library's functions that the program gets from the guard library. Until
 * nsys has entered the process, each only passes the call on. */
#include "guard.h"

#define ONLY_SET_CLOEXEC (1u << 2) /* CLOSE_RANGE_CLOEXEC */

/* Another library's constructor may call these before ours has found them. */
static int (*next_close)(int);
static int (*next_dup2)(int, int);
static int (*next_dup3)(int, int, int);
static void (*next_closefrom)(int);
static long (*next_syscall)(long, long, long, long, long, long, long);
static int (*next_execve)(const char *, char *const *, char *const *);
static int (*next_execv)(const char *, char *const *);
static void (*next_exit)(int);

/* They are looked up at load time, because dlsym is not safe in a signal handler or after vfork. */
__attribute__((constructor)) static void find_next(void)
{
	int saved = errno;
	next_close = dlsym(RTLD_NEXT, "close");
	next_dup2 = dlsym(RTLD_NEXT, "dup2");
	next_dup3 = dlsym(RTLD_NEXT, "dup3");
	next_syscall = dlsym(RTLD_NEXT, "syscall");
	next_execve = dlsym(RTLD_NEXT, "execve");
	next_execv = dlsym(RTLD_NEXT, "execv");
	next_exit = dlsym(RTLD_NEXT, "_exit");
	next_closefrom = dlsym(RTLD_NEXT, "closefrom");
	if (!next_closefrom)
		dlerror(); /* or the program would find the complaint */
	errno = saved;
}

long raw_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	if (next_syscall)
		return next_syscall(number, a, b, c, d, e, f);
	return kernel_call(number, a, b, c, d, e, f);
}

/* To the program, nsys's descriptors are not open, and beyond its limit. */
static int bad_descriptor(void)
{
	errno = EBADF;
	return -1;
}

static int guarded_close(int fd)
{
	if (is_sheltered(fd))
		return bad_descriptor();
	return next_close ? next_close(fd) : (int)raw_syscall(SYS_close, fd, 0, 0, 0, 0, 0);
}

static int guarded_dup3(int from, int to, int flags)
{
	if (is_sheltered(to))
		return bad_descriptor();
	return next_dup3 ? next_dup3(from, to, flags) : (int)raw_syscall(SYS_dup3, from, to, flags, 0, 0, 0);
}

static int guarded_dup2(int from, int to)
{
	if (next_dup2 && !is_sheltered(to))
		return next_dup2(from, to);
	if (from == to)
		return fcntl(from, F_GETFD) < 0 ? -1 : to;
	return guarded_dup3(from, to, 0);
}

static int guarded_close_range(unsigned first, unsigned last, int flags)
{
	int kept = (unsigned)flags & ONLY_SET_CLOEXEC ? -1 : next_sheltered(first);
	while (kept >= 0 && (unsigned)kept <= last) {
		if ((unsigned)kept > first && raw_syscall(SYS_close_range, first, kept - 1, flags, 0, 0, 0) < 0)
			return -1;
		if ((unsigned)kept == last)
			return 0;
		first = (unsigned)kept + 1;
		kept = next_sheltered(first);
	}
	return (int)raw_syscall(SYS_close_range, first, last, flags, 0, 0, 0);
}

static void guarded_closefrom(int first)
{
	if (first < 0)
		first = 0;
	for (int kept = next_sheltered((unsigned)first); kept >= 0; kept = next_sheltered((unsigned)first))
		while (first <= kept)
			guarded_close(first++);
	if (next_closefrom) {
		next_closefrom(first);
		return;
	}
	struct rlimit limit = {0};
	if (guarded_close_range((unsigned)first, ~0u, 0) < 0)
		getrlimit(RLIMIT_NOFILE, &limit);
	while ((rlim_t)first < limit.rlim_cur)
		guarded_close(first++);
}

/* Programs that were built for an older C library reach close_range this way. */
static long guarded_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	if (number == SYS_close_range)
		return guarded_close_range((unsigned)a, (unsigned)b, (int)c);
	if (number == SYS_close && is_sheltered((int)a))
		return bad_descriptor();
	return raw_syscall(number, a, b, c, d, e, f);
}

static int guarded_prlimit(pid_t pid, int resource, const struct rlimit *wanted, struct rlimit *old)
{
	return prlimit_with_allowance(pid, resource, wanted, old);
}

static int guarded_setrlimit(int resource, const struct rlimit *wanted)
{
	return prlimit_with_allowance(0, resource, wanted, NULL);
}

static int guarded_getrlimit(int resource, struct rlimit *limit)
{
	return prlimit_with_allowance(0, resource, NULL, limit);
}

static int guarded_execve(const char *path, char *const *arguments, char *const *environment)
{
	withdraw_allowances();
	int result = next_execve ? next_execve(path, arguments, environment) : (int)raw_syscall(SYS_execve, (long)path, (long)arguments, (long)environment, 0, 0, 0);
	restore_allowances();
	return result;
}

static int guarded_execv(const char *path, char *const *arguments)
{
	if (!next_execv)
		return guarded_execve(path, arguments, environ);
	withdraw_allowances();
	int result = next_execv(path, arguments);
	restore_allowances();
	return result;
}

static void guarded_exit(int status)
{
	if (flusher)
		flusher->finish(status);
	if (next_exit)
		next_exit(status);
	for (;;)
		raw_syscall(SYS_exit_group, status, 0, 0, 0, 0, 0);
}

#define INTERPOSED(each) \
	each(close, guarded_close) \
	each(dup2, guarded_dup2) \
	each(dup3, guarded_dup3) \
	each(close_range, guarded_close_range) \
	each(closefrom, guarded_closefrom) \
	each(syscall, guarded_syscall) \
	each(setrlimit, guarded_setrlimit) \
	each(setrlimit64, guarded_setrlimit) \
	each(getrlimit, guarded_getrlimit) \
	each(getrlimit64, guarded_getrlimit) \
	each(prlimit, guarded_prlimit) \
	each(prlimit64, guarded_prlimit) \
	each(execve, guarded_execve) \
	each(execv, guarded_execv) \
	each(_exit, guarded_exit) \
	each(_Exit, guarded_exit)

/* The labels avoid the headers' prototypes, which differ between releases. */
#define AS_EXPORT(name, function) EXPORT extern __typeof__(function) exported_##name __asm__(#name) __attribute__((alias(#function)));
INTERPOSED(AS_EXPORT)

/* A script that sets LD_PRELOAD for itself takes this library out of it. The
 * libraries that are loaded by now can still be given these functions. */
void interpose_late(void)
{
#define AS_BINDING(name, function) {#name, function},
	static const struct binding bindings[] = {INTERPOSED(AS_BINDING)};
	if (!dlsym(dlopen(NULL, RTLD_LAZY), "gpuwrap_guard"))
		rebind_other_libraries(bindings, COUNT(bindings));
	dlerror();
}

/* The program can see this only if the library was preloaded. */
EXPORT const char gpuwrap_guard[] = "";
