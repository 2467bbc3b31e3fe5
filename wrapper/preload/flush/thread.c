/* The thread that saves a process's records.
 *
 * Only it calls CUPTI. Others ask it and wait with a deadline, because they may be
 * in a signal handler or hold CUPTI's locks. */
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
static atomic_int exiting;
static atomic_int is_new_child;
static atomic_int exit_status = -1; /* that of the first call to _exit */
static atomic_int renew_exit_handler;

/* The activity that the last mark vouched for, and whether a second mark has said that no more came. */
static _Atomic uint64_t marked;
static atomic_int marked_idle;

/* Whether this thread has handed nsys any of CUPTI's buffers, and whether it has since its last mark. */
static pthread_t thread;
static atomic_int has_delivered;
static atomic_int delivery_unmarked;
/* Whether another thread has, as CUPTI does with a full buffer, since the writer was last woken for that. */
static atomic_int other_has_delivered;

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

/* The child does not set up NVTX again, so note_activity takes it in at its first record. */
static void after_fork_in_child(void)
{
	forking = 0;
	forget_cupti_buffers();
	exit_status = -1;
	is_new_child = 1;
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
	int allowed = begin_turn() && (forced || !exiting);
	if (allowed)
		flush_cupti(forced);
	end_turn();
	return allowed;
}

/* internal/analysis/trace reads these. The state is "busy", "idle" or "last". */
static void mark(uint64_t activity, const char *state)
{
	char text[80];
	snprintf(text, sizeof text, "gpuwrap-mark %u %llu %s", guard->seat->serial, (unsigned long long)activity, state);
	int is_in_flush = in_nsys;
	if (is_in_flush || begin_turn()) {
		emit_mark(text);
		marked_idle = activity == marked;
		marked = activity;
	}
	delivery_unmarked = 0;
	if (!is_in_flush)
		end_turn();
}

void note_delivery(void)
{
	if (pthread_equal(pthread_self(), thread)) {
		has_delivered = 1;
		delivery_unmarked = 1;
	} else {
		other_has_delivered = 1;
	}
}

/* nsys queues records by the thread that handed them over. If another thread's later ones
 * overtake ours, nsys 2025.3 cannot import the trace. So whoever flushes next waits here. */
void await_delivered_records(void)
{
	int saved = errno;
	if (owner == getpid() && has_delivered && request == RUNNING && await(&delivery_unmarked, 0))
		for (long deadline = now_ms() + DEADLINE_MS; is_writer_running() && now_ms() < deadline;)
			sleep_us(1000);
	errno = saved;
}

static int is_all_marked(void)
{
	return !delivery_unmarked && marked_idle && marked == guard->seat->activity;
}

static void await_writer(void)
{
	/* On a busy CPU it may not even have begun. */
	do
		sleep_us(WRITING_MS * 1000);
	while (is_writer_running());
}

/* Nor may our records overtake another thread's. This mark has those written, and vouches for nothing new. */
static void wake_writer_for_others(void)
{
	other_has_delivered = 0;
	sleep_us(WAKING_GAP_MS * 1000);
	mark(marked, "busy");
	marked_idle = 0;
	await_writer();
}

/* A buffer can also fill just as a flush begins. Waiting here holds CUPTI up, so a flush first looks for itself. */
void prepare_delivery(void)
{
	if (pthread_equal(pthread_self(), thread) && other_has_delivered)
		wake_writer_for_others();
	note_delivery();
}

/* Returns how long it waited for the mark. */
static long save_finished_records(void)
{
	if (other_has_delivered) {
		wake_writer_for_others();
		return WAKING_GAP_MS;
	}
	uint64_t activity = guard->seat->activity;
	if (!flush(0) || is_all_marked())
		return 0;
	if (rest(WAKING_GAP_MS))
		mark(activity, activity == marked ? "idle" : "busy");
	return WAKING_GAP_MS;
}

static void save_everything(void)
{
	if (other_has_delivered)
		wake_writer_for_others();
	flush(1);
	sleep_us(WAKING_GAP_MS * 1000);
	mark(guard->seat->activity, "last");
	await_writer();
}

/* The program's other threads run on during the last save. Without gpuwrap they would
 * be gone, so none of them may end the process in its own way. */
static void yield_to_first_exit(void)
{
	if (exit_status < 0)
		return;
	await(&request, STOPPED);
	syscall(SYS_exit_group, exit_status);
}

/* On a proper exit nsys saves everything by itself, and then takes CUPTI apart. */
static void stop_before_teardown(void)
{
	if (owner != getpid())
		return;
	yield_to_first_exit();
	/* The flush that is under way is the last. */
	exiting = 1;
	if (request == RUNNING && await(&in_nsys, 0))
		await_delivered_records();
	ask_thread(STOPPED);
	await(&in_nsys, 0);
}

static void *save_periodically(void *unused)
{
	prctl(PR_SET_NAME, THREAD_NAME);
	for (long rested = WAKING_GAP_MS; rest(PERIOD_MS - rested);) {
		/* Again, to come before the handlers that CUDA has registered since it started. */
		if (atomic_exchange(&renew_exit_handler, 0))
			atexit(stop_before_teardown);
		/* A process ends with the last of its threads, and ours and nsys's would keep it for ever. */
		if (has_only_profiler_threads())
			exit(0);
		rested = guard->roster->window == WINDOW_OPEN ? save_finished_records() : 0;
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
	is_new_child = 0;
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
	exiting = 0;
	has_delivered = 0;
	delivery_unmarked = 0;
	other_has_delivered = 0;
	marked = 0;
	marked_idle = 1;
	if (!atomic_flag_test_and_set(&hooked))
		pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
	atexit(stop_before_teardown);
	if (!start_quiet_thread(&thread, save_periodically, NULL))
		request = STOPPED;
}

void note_activity(void)
{
	if (is_new_child && atomic_exchange(&is_new_child, 0)) {
		int saved = errno;
		guard->take_seat();
		if (guard->roster->follows_forks)
			start(0);
		else
			guard->seat->obstacle = FORKED;
		errno = saved;
	}
	guard->seat->activity++;
	/* An exit handler from before nsys entered runs after nsys's own, too late to be saved. */
	if (guard->seat->stage == SEAT_EXITED) {
		guard->seat->stage = SEAT_SETTLED;
		guard->seat->is_saved = 0;
	}
}

/* nsys is on its way to empty the process, and may take CUPTI apart in the middle of a flush of ours. */
static void await_save_by_nsys(void)
{
	long deadline = now_ms() + DEADLINE_MS;
	while (guard->roster->window == WINDOW_CLOSING && !guard->seat->is_saved && now_ms() < deadline)
		sleep_us(1000);
}

static void finish(int status)
{
	/* A child, forked or vforked, has no thread to ask. */
	if (owner != getpid())
		return;
	int none = -1;
	if (!atomic_compare_exchange_strong(&exit_status, &none, status & 0xff))
		yield_to_first_exit();
	if (request == STOPPED || is_all_marked())
		return;
	if (guard->roster->window != WINDOW_OPEN) {
		await_save_by_nsys();
		return;
	}
	ask_thread(LAST_FLUSH);
	await(&request, STOPPED);
}

EXPORT const struct flush_library *gpuwrap_attach_flush(struct guard_library *lender)
{
	static const struct flush_library functions = {cupti_symbol, watch_nvtx, start, finish};
	guard = lender;
	return &functions;
}
