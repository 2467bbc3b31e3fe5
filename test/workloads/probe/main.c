/* A workload that does what its arguments say, one after the other.
 *
 *   ranges N        emit N NVTX ranges called "step"     range NAME MS   one range of that length
 *   tick MS         emit "step" ranges for that long     flood MS        the same, as fast as it can
 *   sleep MS        burn MS         hold MIB             cuda            call the real cuInit
 *   say TEXT        touch FILE      await FILE           pid FILE        append "pid PID"
 *   catch           print each signal as it comes        signals N       wait until N have come
 *   fork            go on in a child, and wait for it    exit N, _exit N, raise N
 *   idle FILE       await, with no ranges                grab MIB        hold, at full speed
 *   tally FILE      from now on, add a byte to the file for each range
 *   kernels N       run N kernels                        queue N US      queue N kernels of that length
 *   sync            wait for them                        profiler 1|0    cudaProfilerStart or Stop
 *   marks N         emit N NVTX marks                    at-exit         emit a range in an exit handler
 *   exec            go on in a new program               flood-until FILE
 *
 * tricks.c has more. After "cuda", each range also runs a kernel. PROBE_CUDA=1 puts "cuda" first.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "probe.h"

#ifdef WITH_NVTX
#include <nvtx3/nvToolsExt.h>
#else
#define nvtxRangePushA(name) ((void)(name))
#define nvtxMarkA(name) ((void)(name))
#define nvtxRangePop() ((void)0)
#endif

static volatile sig_atomic_t caught;
static int tally = -1;

long milliseconds(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void sleep_for(long length)
{
	for (long end = milliseconds(CLOCK_MONOTONIC) + length; milliseconds(CLOCK_MONOTONIC) < end;)
		usleep(1000);
}

static void range(const char *name, long length)
{
	nvtxRangePushA(name);
	run_kernel(0);
	sleep_for(length);
	nvtxRangePop();
	if (tally >= 0 && write(tally, ".", 1) < 0)
		exit(94);
}

static void late_range(void)
{
	range("late", 0);
}

static void on_signal(int number)
{
	char line[] = {'s', 'i', 'g', (char)('0' + number / 10), (char)('0' + number % 10), '\n'};
	if (write(1, line, sizeof line) < 0)
		_exit(99);
	caught += number != SIGCONT;
}

/* A pause of 8 ms gives about 100 MiB a second, like a program that loads its data. */
static void hold(long mebibytes, long pause)
{
	for (; mebibytes > 0; mebibytes--, sleep_for(pause)) {
		volatile char *block = malloc(1 << 20);
		for (int at = 0; at < 1 << 20; at += 4096)
			block[at] = 1;
	}
}

static void append_pid(const char *path)
{
	FILE *file = fopen(path, "a");
	fprintf(file, "pid %d\n", (int)getpid());
	fclose(file);
}

int main(int argc, char **argv)
{
	setvbuf(stdout, NULL, _IOLBF, 0);
	alarm(150);
	if (getenv("PROBE_CUDA") && *getenv("PROBE_CUDA"))
		start_cuda();
	for (int i = 1; i < argc; i++) {
		const char *verb = argv[i];
		int status;
#define IS(name) (strcmp(verb, name) == 0)
#define NUMBER atol(argv[++i])
		if (IS("ranges"))
			for (long n = NUMBER; n > 0; n--)
				range("step", 0);
		else if (IS("range"))
			range(argv[i + 1], atol(argv[i + 2])), i += 2;
		else if (IS("tick") || IS("flood"))
			for (long end = milliseconds(CLOCK_MONOTONIC) + NUMBER; milliseconds(CLOCK_MONOTONIC) < end;)
				range("step", IS("tick") ? 10 : 0);
		else if (IS("sleep"))
			sleep_for(NUMBER);
		else if (IS("burn"))
			for (long end = milliseconds(CLOCK_PROCESS_CPUTIME_ID) + NUMBER; milliseconds(CLOCK_PROCESS_CPUTIME_ID) < end;)
				;
		else if (IS("hold"))
			hold(NUMBER, 8);
		else if (IS("grab"))
			hold(NUMBER, 0);
		else if (IS("kernels"))
			for (long n = NUMBER; n > 0; n--)
				run_kernel(0);
		else if (IS("queue"))
			for (long n = NUMBER, length = NUMBER; n > 0; n--)
				queue_kernel((unsigned)length, 1);
		else if (IS("at-exit"))
			atexit(late_range);
		else if (IS("marks"))
			for (long n = NUMBER; n > 0; n--)
				nvtxMarkA("note");
		else if (IS("exec"))
			execv("/proc/self/exe", argv + i);
		else if (IS("sync"))
			synchronize();
		else if (IS("profiler"))
			set_profiler((int)NUMBER);
		else if (IS("tally"))
			tally = open(argv[++i], O_WRONLY | O_CREAT | O_APPEND, 0666);
		else if (IS("flood-until"))
			for (i++; access(argv[i], F_OK) != 0;)
				range("step", 0);
		else if (IS("idle"))
			for (i++; access(argv[i], F_OK) != 0;)
				sleep_for(10);
		else if (play_trick(verb))
			continue;
		else if (IS("cuda"))
			start_cuda();
		else if (IS("say"))
			puts(argv[++i]);
		else if (IS("touch"))
			close(creat(argv[++i], 0666));
		else if (IS("await"))
			for (i++; access(argv[i], F_OK) != 0;)
				range("step", 10);
		else if (IS("pid"))
			append_pid(argv[++i]);
		else if (IS("catch"))
			for (int number = 1; number < NSIG; number++)
				signal(number, number == SIGCHLD || number == SIGALRM || number == SIGTSTP ? SIG_DFL : on_signal);
		else if (IS("signals"))
			for (long n = NUMBER; caught < n;)
				range("step", 10);
		else if (IS("exit"))
			exit((int)NUMBER);
		else if (IS("_exit"))
			_exit((int)NUMBER);
		else if (IS("raise"))
			raise((int)NUMBER);
		else if (!IS("fork"))
			return fprintf(stderr, "probe: what is %s?\n", verb), 98;
		else if (fork() > 0)
			return wait(&status) > 0 ? WEXITSTATUS(status) : 97;
	}
	return 0;
}
