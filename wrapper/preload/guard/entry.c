/* Lets nsys into a process when that starts CUDA or first calls NVTX.
 *
 * Nothing here takes a lock. NVTX may be called from a library's constructor, with
 * the loader's lock held, while another thread is loading nsys. So each step is
 * safe to take twice. */
#include <setjmp.h>

#include "guard.h"

#define CUDA_VARIABLE "GPUWRAP_SESSION_CUDA"
#define NVTX_VARIABLE "GPUWRAP_SESSION_NVTX"
#define FLUSH_VARIABLE "GPUWRAP_SESSION_FLUSH"

/* nsys waits three seconds for its agent. */
#define GIVING_UP_MS 2900

enum verdict { UNDECIDED, ADMITTED, REFUSED };

const struct flush_library *_Atomic flusher;
static _Atomic enum verdict verdict;
static _Atomic enum obstacle refusal;
static _Atomic pid_t entered; /* the process in which nsys was loaded */
static void *_Atomic nsys;
static __thread jmp_buf *escape;

static void refuse(enum obstacle obstacle)
{
	refusal = obstacle;
	verdict = REFUSED;
	guard.seat->obstacle = obstacle;
}

/* A forked child has its parent's mappings, so it answers as its parent does. */
int is_nsys_mapped(void)
{
	return nsys != NULL;
}

/* If nsys is about to end the process while it starts, the program goes on untraced. */
void escape_from_nsys(enum obstacle obstacle)
{
	if (!escape)
		return;
	refuse(obstacle);
	longjmp(*escape, 1);
}

/* Calls one of nsys's entry points, which take at most one argument. Returns 0 if it failed. */
static int call_nsys(void *library, const char *name, const void *argument)
{
	int (*volatile function)(const void *) = dlsym(library, name);
	jmp_buf here;
	jmp_buf *volatile outer = escape;
	volatile int result = 0;
	if (!function)
		return 0;
	guard.seat->stage = SEAT_ENTERING;
	volatile long began = now_ms();
	if (setjmp(here) == 0) {
		escape = &here;
		result = function(argument);
		/* From 2025.6 on, nsys gives up without an exit. */
		if (!result && now_ms() - began >= GIVING_UP_MS)
			refuse(SILENT_AGENT);
	}
	escape = outer;
	guard.seat->stage = SEAT_SETTLED;
	return result;
}

static int connect_nvtx(nvtx_tables tables)
{
	return call_nsys(nsys, "InitializeInjectionNvtx2", tables);
}

/* Registered before nsys is loaded, so it runs after nsys's own handlers have saved everything. */
static void note_exit(void)
{
	guard.seat->stage = SEAT_EXITED;
}

static void load_flush_library(void)
{
	const char *path = getenv(FLUSH_VARIABLE);
	void *library = path ? dlopen(path, RTLD_NOW) : NULL;
	attach_flush *attach = library ? dlsym(library, "gpuwrap_attach_flush") : NULL;
	guard.connect_nvtx = connect_nvtx;
	if (attach)
		flusher = attach(&guard);
}

static int is_forked(void)
{
	enum { NOT_EXECUTED = 0x40 }; /* PF_FORKNOEXEC */
	char line[1024] = "";
	read_text("/proc/self/stat", line, sizeof line);
	return (leading_number(stat_field(line, 9)) & NOT_EXECUTED) != 0;
}

static void decide(const char *path)
{
	/* Under --inject=all, nsys has been in the process from its start, or its parent's. */
	int is_inside = dlopen(path, RTLD_LAZY | RTLD_NOLOAD) != NULL;
	if (is_inside && is_forked())
		entered = getppid();
	guard.seat->stage = SEAT_ENTERING;
	/* Asked again, as the wrapper closes the session first and then waits for those that are entering. */
	enum reach reach = is_inside ? SESSION_REACHABLE : session_reach();
	enum obstacle obstacle = reach == SESSION_STOPPED ? SILENT_AGENT : NO_OBSTACLE;
	if (reach == SESSION_REACHABLE && !is_inside)
		obstacle = find_obstacle();
	if (reach == SESSION_REACHABLE && obstacle == NO_OBSTACLE) {
		enum verdict undecided = UNDECIDED;
		atomic_compare_exchange_strong(&verdict, &undecided, ADMITTED);
	} else if (verdict == UNDECIDED) {
		refuse(obstacle);
		guard.seat->stage = SEAT_SETTLED;
	}
}

/* Returns nsys's library, or NULL if the process is to run untraced. */
static void *enter(const char *variable)
{
	static atomic_flag hooked = ATOMIC_FLAG_INIT;
	const char *path = getenv(variable);
	enum reach reach = path ? session_reach() : SESSION_GONE;
	if (reach == SESSION_GONE || reach == SESSION_FENCED_OFF || !open_roster())
		return NULL;
	if (!atomic_flag_test_and_set(&hooked)) {
		pthread_atfork(NULL, NULL, leave_seat_to_parent);
		atexit(note_exit);
	}
	take_seat();
	if (verdict == UNDECIDED)
		decide(path);
	/* A forked child has its parent's verdict, and a seat of its own. */
	if (verdict == REFUSED)
		guard.seat->obstacle = refusal;
	void *library = verdict == ADMITTED ? dlopen(path, RTLD_LAZY) : NULL;
	const void *address_within = library ? dlsym(library, "InitializeInjection") : NULL;
	if (!address_within) {
		guard.seat->stage = SEAT_SETTLED;
		return NULL;
	}
	if (!nsys) {
		load_flush_library();
		interpose_late();
		confine_nsys(address_within);
		nsys = library;
	}
	if (!entered)
		entered = getpid();
	return library;
}

/* nsys turns itself off in a child that is forked after it has entered. */
static int is_left_out(void)
{
	return entered != getpid() && !guard.roster->follows_forks;
}

/* The CUDA driver calls this from cuInit. It goes on whatever the answer. */
EXPORT int InitializeInjection(void)
{
	int saved = errno;
	void *library = enter(CUDA_VARIABLE);
	guard.seat->uses_cuda = 1;
	int result = library ? call_nsys(library, "InitializeInjection", NULL) : 0;
	if (result && flusher)
		flusher->start(1);
	if (!result && library && verdict == ADMITTED && is_forked())
		guard.seat->obstacle = FORKED;
	errno = saved;
	return 1;
}

/* NVTX calls these once for each library that uses it. After a 0, its functions do nothing. */
static int initialize_nvtx(const char *name, const void *argument)
{
	int saved = errno;
	void *library = enter(NVTX_VARIABLE);
	int result = library ? call_nsys(library, name, argument) : 0;
	if (result && flusher && !is_left_out())
		flusher->start(0);
	if (library && is_left_out())
		guard.seat->obstacle = FORKED;
	errno = saved;
	return result;
}

EXPORT int InitializeInjectionNvtx2(nvtx_tables tables)
{
	int result = initialize_nvtx("InitializeInjectionNvtx2", tables);
	if (result && flusher)
		flusher->watch_nvtx(tables);
	return result;
}

EXPORT int InitializeInjectionNvtx(const void *tables)
{
	return initialize_nvtx("InitializeInjectionNvtx", tables);
}

EXPORT int InitializeInjectionNvtxExtension(const void *module)
{
	return initialize_nvtx("InitializeInjectionNvtxExtension", module);
}
