/* The thread that saves a process's records.
 *
 * Only it calls CUPTI. Others ask it and wait with a deadline, because they may be
 * in a signal handler or hold CUPTI's locks. */
#include <dirent.h>
#include <linux/futex.h>
#include <sys/prctl.h>

#include "flush.h"

#define PERIOD_MS 250
#define DEADLINE_MS 2000

/* nsys's writer wakes for an event that comes a hundred million clock ticks after
 * the last one that woke it. The slowest of its clocks counts nanoseconds. */
#define WAKING_GAP_MS 110
#define WRITING_MS 20

/* What the thread is asked to do. It answers LAST_FLUSH with STOPPED. */
enum { RUNNING, LAST_FLUSH, STOPPED };

struct guard_library *guard;

static atomic_int owner; /* the process in which the thread runs */
static atomic_int request;
static atomic_int in_nsys; /* the thread is calling CUPTI or nsys */
static atomic_int forking;
static atomic_int stuck;
static atomic_int start_at_first_activity;
static atomic_int renew_exit_handler;

/* The activity that the last mark vouched for, and whether a second mark has said that no more came. */
static _Atomic uint64_t marked;
static atomic_int marked_idle;

static void sleep_us(long length)
{
	const struct timespec pause = {0, length * 1000};
	syscall(SYS_nanosleep, &pause, NULL);
}

/* Waits until the word holds the value. Safe in a signal handler. */
static int await(atomic_int *word, int value)
{
	for (long deadline = now_ms() + DEADLINE_MS; *word != value; sleep_us(200))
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

/* Reports whether the time passed with nothing asked of the thread. */
static int rest(long length_ms)
{
	long end = now_ms() + length_ms;
	for (long left = length_ms; left > 0 && request == RUNNING; left = end - now_ms())
		syscall(SYS_futex, &request, FUTEX_WAIT_PRIVATE, RUNNING, &(struct timespec){0, left * 1000000}, NULL, 0);
	return request == RUNNING;
}

/* A child forked in the middle of a flush would inherit CUPTI's locks, held for
 * ever. So forks and flushes take turns, and the flush goes first. */
static void before_fork(void)
{
	int saved = errno;
	for (forking++; in_nsys && !stuck && owner == getpid(); forking++) {
		forking--;
		stuck = !await(&in_nsys, 0);
	}
	errno = saved;
}

static void after_fork_in_parent(void)
{
	forking--;
}

/* Under --follow-forks nsys goes on in the child, whose NVTX is set up already and so says nothing. */
static void after_fork_in_child(void)
{
	forking = 0;
	forget_cupti_buffers();
	start_at_first_activity = (int)guard->roster->follows_forks;
}

/* Reports whether the thread may call nsys, which end_turn must follow in any case. */
static int begin_turn(void)
{
	in_nsys = 1;
	return request == LAST_FLUSH || (request == RUNNING && await(&forking, 0));
}

static void end_turn(void)
{
	in_nsys = 0;
	stuck = 0;
}

static int flush(int forced)
{
	int allowed = begin_turn();
	if (allowed)
		flush_cupti(forced);
	end_turn();
	return allowed;
}

/* internal/trace reads these. The state is "busy", "idle" or "last". */
static void mark(uint64_t activity, const char *state)
{
	char text[80];
	snprintf(text, sizeof text, "gpuwrap-mark %u %llu %s", guard->seat->serial, (unsigned long long)activity, state);
	if (begin_turn()) {
		emit_mark(text);
		marked_idle = activity == marked;
		marked = activity;
	}
	end_turn();
}

static int is_all_marked(void)
{
	return marked_idle && marked == guard->seat->activity;
}

/* Returns how long it rested. */
static long save_finished_records(void)
{
	uint64_t activity = guard->seat->activity;
	if (!flush(0) || is_all_marked())
		return 0;
	if (rest(WAKING_GAP_MS))
		mark(activity, activity == marked ? "idle" : "busy");
	return WAKING_GAP_MS;
}

static int is_writer_running(void)
{
	DIR *threads = opendir("/proc/self/task");
	int running = 0;
	for (struct dirent *thread = threads ? readdir(threads) : NULL; thread && !running; thread = readdir(threads)) {
		char path[PATH_MAX];
		char line[512];
		snprintf(path, sizeof path, "/proc/self/task/%s/stat", thread->d_name);
		running = read_text(path, line, sizeof line) && strstr(line, "([NSys])") && *stat_field(line, 3) != 'S';
	}
	if (threads)
		closedir(threads);
	return running;
}

static void save_everything(void)
{
	flush(1);
	sleep_us(WAKING_GAP_MS * 1000);
	mark(guard->seat->activity, "last");
	/* On a busy CPU the writer may not even have begun. */
	do
		sleep_us(WRITING_MS * 1000);
	while (is_writer_running());
}

/* On a proper exit nsys saves everything by itself, and then takes CUPTI apart. */
static void stop_before_teardown(void)
{
	if (owner != getpid())
		return;
	ask_thread(STOPPED);
	await(&in_nsys, 0);
}

static void *save_periodically(void *unused)
{
	prctl(PR_SET_NAME, "gpuwrap-flush");
	for (long rested = WAKING_GAP_MS; rest(PERIOD_MS - rested);) {
		/* Again, to come before the handlers that CUDA has registered since it started. */
		if (atomic_exchange(&renew_exit_handler, 0))
			atexit(stop_before_teardown);
		rested = guard->roster->window_open ? save_finished_records() : 0;
	}
	if (request == LAST_FLUSH)
		save_everything();
	request = STOPPED;
	/* Ending would run nsys's clean-up for this thread in the middle of its teardown. */
	for (;;)
		pause();
	return unused;
}

static void start(int cuda)
{
	static atomic_flag hooked = ATOMIC_FLAG_INIT;
	start_at_first_activity = 0;
	if (cuda) {
		atexit(stop_before_teardown);
		renew_exit_handler = 1;
	}
	/* Where kernels cannot be seen, starting CUDA has to count as work. */
	if (cuda && !is_cupti_watched())
		guard->seat->kernels++;
	if (!prepare_marks() && !is_cupti_watched())
		return;
	if (atomic_exchange(&owner, getpid()) == getpid())
		return;
	/* A forked child has its parent's values, and its parent's handlers. */
	request = RUNNING;
	in_nsys = 0;
	stuck = 0;
	marked = 0;
	marked_idle = 1;
	if (!atomic_flag_test_and_set(&hooked))
		pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
	atexit(stop_before_teardown);
	pthread_t thread;
	if (!start_quiet_thread(&thread, save_periodically, NULL))
		request = STOPPED;
}

void note_activity(void)
{
	if (start_at_first_activity) {
		int saved = errno;
		guard->take_seat();
		start(0);
		errno = saved;
	}
	guard->seat->activity++;
}

static void finish(void)
{
	/* A child, forked or vforked, has no thread to ask. */
	if (owner != getpid() || request == STOPPED || !guard->roster->window_open || is_all_marked())
		return;
	ask_thread(LAST_FLUSH);
	await(&request, STOPPED);
}

EXPORT const struct flush_library *gpuwrap_attach_flush(struct guard_library *lender)
{
	static const struct flush_library functions = {cupti_symbol, watch_nvtx, start, finish};
	guard = lender;
	return &functions;
}
