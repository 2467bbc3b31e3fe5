/* Saves the kernels of processes that never reach exit().
 *
 * CUPTI keeps its records in the traced process until a buffer fills or the
 * process exits properly. _exit, a fatal signal and ray.kill lose them all.
 *
 * This library is loaded twice over. As CUDA_INJECTION64_PATH it hears when CUDA
 * starts, loads nsys's own library, and starts a thread that hands finished
 * records to nsys four times a second. In LD_PRELOAD it wraps _exit, to hand
 * over the rest. In a process that never starts CUDA it has no thread.
 *
 * Only that thread calls CUPTI. Others ask it and wait with a deadline, because
 * they may be in a signal handler or hold CUPTI's locks. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>

#include "session.h"

/* Ask for the oldest versions, so that a build from a new glibc loads in a
 * container with an old one. */
#if defined(__x86_64__)
#define OLDEST_GLIBC "GLIBC_2.2.5"
#elif defined(__aarch64__)
#define OLDEST_GLIBC "GLIBC_2.17"
#endif
#ifdef OLDEST_GLIBC
__asm__(".symver dlopen, dlopen@" OLDEST_GLIBC);
__asm__(".symver dlsym, dlsym@" OLDEST_GLIBC);
__asm__(".symver pthread_create, pthread_create@" OLDEST_GLIBC);
__asm__(".symver pthread_detach, pthread_detach@" OLDEST_GLIBC);
#endif

#define EXPORT __attribute__((visibility("default")))
#define CHAIN_VARIABLE "GPUWRAP_SESSION_CUDA"
#define PERIOD_MS 250
#define DEADLINE_MS 1000
#define NOT_EXECUTED 0x40 /* PF_FORKNOEXEC */

/* A forced flush also takes unfinished records, and spoils them. It suits only
 * a process that is about to end. */
enum { FLUSH_FINISHED = 0, FLUSH_FORCED = 1 };

/* What the thread is asked to do. It answers LAST_FLUSH with STOPPED. */
enum { RUNNING, LAST_FLUSH, STOPPED };

static void (*next_exit)(int);
static int (*cupti_flush)(unsigned int);
static char nsys_dir[PATH_MAX];
static char open_sign[PATH_MAX];

static atomic_int owner; /* the process in which the thread runs */
static atomic_int request;
static atomic_int flushing;
static atomic_int forking;
static atomic_int stuck;

static long now_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Waits until the word holds the value. Safe in a signal handler. */
static int await(atomic_int *word, int value)
{
	const struct timespec pause = {0, 200000};
	for (long deadline = now_ms() + DEADLINE_MS; *word != value; syscall(SYS_nanosleep, &pause, NULL))
		if (now_ms() >= deadline)
			return 0;
	return 1;
}

static void ask_thread(int what)
{
	int running = RUNNING;
	if (atomic_compare_exchange_strong(&request, &running, what))
		syscall(SYS_futex, &request, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

/* A framework may bring a CUPTI of its own. nsys's lies beside nsys's library,
 * or else is the last to have been loaded. */
static int consider_cupti(struct dl_phdr_info *library, size_t size, void *best)
{
	(void)size;
	const char *slash = strrchr(library->dlpi_name, '/');
	if (!slash || strncmp(slash, "/libcupti", 9) != 0)
		return 0;
	snprintf(best, PATH_MAX, "%s", library->dlpi_name);
	return strncmp(library->dlpi_name, nsys_dir, strlen(nsys_dir)) == 0;
}

static void find_cupti(void)
{
	char path[PATH_MAX] = "";
	dl_iterate_phdr(consider_cupti, path);
	void *cupti = *path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
	if (cupti)
		*(void **)&cupti_flush = dlsym(cupti, "cuptiActivityFlushAll");
}

/* A child forked in the middle of a flush would inherit CUPTI's locks, held for
 * ever. So forks and flushes take turns, and the flush goes first. */
static void before_fork(void)
{
	int saved = errno;
	for (forking++; flushing && !stuck && owner == getpid(); forking++) {
		forking--;
		stuck = !await(&flushing, 0);
	}
	errno = saved;
}

static void after_fork(void)
{
	forking--;
}

static void flush(unsigned int mode)
{
	flushing = 1;
	if (request != STOPPED && (mode == FLUSH_FORCED || await(&forking, 0)))
		cupti_flush(mode);
	flushing = 0;
	stuck = 0;
}

/* On a proper exit nsys flushes by itself, and then takes CUPTI apart. */
static void stop_before_teardown(void)
{
	if (owner != getpid())
		return;
	ask_thread(STOPPED);
	await(&flushing, 0);
}

static void *flush_periodically(void *unused)
{
	const struct timespec period = {0, PERIOD_MS * 1000000L};
	prctl(PR_SET_NAME, "gpuwrap-flush");
	for (int first = 1; request == RUNNING; first = 0) {
		syscall(SYS_futex, &request, FUTEX_WAIT_PRIVATE, RUNNING, &period, NULL, 0);
		/* Again, to come before the handlers that CUDA has registered since. */
		if (first && request == RUNNING)
			atexit(stop_before_teardown);
		if (request == RUNNING && access(open_sign, F_OK) == 0)
			flush(FLUSH_FINISHED);
	}
	if (request == LAST_FLUSH)
		flush(FLUSH_FORCED);
	request = STOPPED;
	return unused;
}

static void start_thread(void)
{
	static atomic_int hooked;
	if (!cupti_flush || !sign_path(open_sign, "open") || owner == getpid())
		return;
	/* A forked child has its parent's values, and its parent's handlers. */
	request = RUNNING;
	flushing = forking = stuck = 0;
	if (!atomic_exchange(&hooked, 1))
		pthread_atfork(before_fork, after_fork, after_fork);
	atexit(stop_before_teardown);

	/* The thread must never be the one that takes the program's signals. */
	sigset_t all, previous;
	pthread_t thread;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &previous);
	if (pthread_create(&thread, NULL, flush_periodically, NULL) == 0) {
		pthread_detach(thread);
		owner = getpid();
	}
	sigprocmask(SIG_SETMASK, &previous, NULL);
}

/* Tells the wrapper that CUDA has started, and who this process is. */
static void announce_cuda(void)
{
	char line[1024] = "", name[32], text[256];
	read_text("/proc/self/stat", line, sizeof line);
	unsigned long flags = 0;
	for (const char *digit = stat_field(line, 9); *digit >= '0' && *digit <= '9'; digit++)
		flags = flags * 10 + (unsigned long)(*digit - '0');
	const char *rank = getenv("RANK");
	snprintf(name, sizeof name, "cuda/%d", (int)getpid());
	snprintf(text, sizeof text, "%s\n%.16s\n%.64s", flags & NOT_EXECUTED ? "forked" : "executed", rank ? rank : "",
		 program_invocation_short_name);
	leave_sign(name, text);
}

/* Loads each library of the chain, and returns the last, which is nsys's. */
static void *load_chain(const char *chain)
{
	for (;;) {
		size_t length = strcspn(chain, ":");
		snprintf(nsys_dir, sizeof nsys_dir, "%.*s", (int)length, chain);
		if (chain[length] == '\0')
			break;
		dlopen(nsys_dir, RTLD_LAZY | RTLD_GLOBAL);
		chain += length + 1;
	}
	void *nsys = dlopen(nsys_dir, RTLD_LAZY);
	char *slash = strrchr(nsys_dir, '/');
	if (slash)
		slash[1] = '\0';
	return nsys;
}

/* The CUDA driver calls this from cuInit. */
EXPORT int InitializeInjection(void)
{
	int saved = errno, result = 1;
	const char *chain = getenv(CHAIN_VARIABLE);
	if (chain && session_reach() == SESSION_REACHABLE) {
		announce_cuda();
		int (*initialize)(void) = NULL;
		void *nsys = load_chain(chain);
		if (nsys)
			*(void **)&initialize = dlsym(nsys, "InitializeInjection");
		if (initialize) {
			result = initialize();
			find_cupti();
			start_thread();
		}
	}
	errno = saved;
	return result;
}

/* dlsym is not safe where _exit may be called. */
__attribute__((constructor)) static void find_next_exit(void)
{
	*(void **)&next_exit = dlsym(RTLD_NEXT, "_exit");
}

EXPORT void _exit(int status)
{
	/* A child, forked or vforked, has no thread to ask. */
	if (owner && owner == getpid() && request != STOPPED && access(open_sign, F_OK) == 0) {
		ask_thread(LAST_FLUSH);
		await(&request, STOPPED);
	}
	if (next_exit)
		next_exit(status);
	for (;;)
		syscall(SYS_exit_group, status);
}

EXPORT void _Exit(int status)
{
	_exit(status);
}
