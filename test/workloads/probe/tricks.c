/* What real programs do that a profiler inside them may not survive. */
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "probe.h"

static int count_entries(const char *path)
{
	int count = -2;
	DIR *dir = opendir(path);
	while (readdir(dir))
		count++;
	closedir(dir);
	return count;
}

static void print_threads(void)
{
	printf("threads %d\n", count_entries("/proc/self/task"));
}

static void print_descriptors(void)
{
	printf("descriptors %d\n", count_entries("/proc/self/fd"));
}

static void print_peak(void)
{
	struct rusage usage;
	getrusage(RUSAGE_SELF, &usage);
	printf("%ld\n", usage.ru_maxrss >> 10);
}

static void close_each(void)
{
	for (int fd = 3; fd < getdtablesize(); fd++)
		close(fd);
}

static void close_from(void)
{
	closefrom(3);
}

static void close_a_range(void)
{
	close_range(3, ~0u, 0);
}

static void close_by_syscall(void)
{
	syscall(SYS_close_range, 3, ~0u, 0);
}

/* As Go and static programs do it, unseen by any library. */
static void close_by_instruction(void)
{
#ifdef __x86_64__
	long call = SYS_close_range;
	__asm__ volatile("syscall" : "+a"(call) : "D"(3), "S"(~0u), "d"(0) : "rcx", "r11", "memory");
#else
	close_by_syscall();
#endif
}

static void overwrite_each(void)
{
	for (int fd = 3; fd < 1024; fd++)
		dup2(0, fd);
	close_each();
}

/* The files stay open, under the numbers that have just come free. */
static void write_files(void)
{
	for (int i = 0; i < 16; i++) {
		char name[16];
		snprintf(name, sizeof name, "own-%d", i);
		int fd = open(name, O_RDWR | O_CREAT | O_TRUNC, 0600);
		if (fd != 3 + i || write(fd, "123456789", 9) != 9)
			exit(95);
	}
}

static void lower_file_limit(void)
{
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){2 << 20, 2 << 20});
}

/* The kernel allows this only to a process with one thread. */
static void enter_user_namespace(void)
{
	printf("unshare %d\n", unshare(CLONE_NEWUSER));
}

static void exit_at_once(int number)
{
	(void)number;
	_exit(7);
}

static void exit_in_handler(void)
{
	signal(SIGUSR1, exit_at_once);
	raise(SIGUSR1);
}

static void exit_with_cupti_locked(void)
{
	with_cupti_locked(exit_in_handler);
}

static void exit_in_vfork(void)
{
	if (vfork() == 0)
		_exit(0);
}

/* Only a thread of gpuwrap's or nsys's could take this signal, and none may. */
static void hold_back_sigterm(void)
{
	sigset_t term;
	sigemptyset(&term);
	sigaddset(&term, SIGTERM);
	sigprocmask(SIG_BLOCK, &term, NULL);
	kill(getpid(), SIGTERM);
}

static void do_nothing(void)
{
}

/* Each child takes CUPTI's lock, as nsys's exit handlers would. */
static void *fork_often(void *unused)
{
	for (int i = 0; i < 200; i++) {
		int status;
		pid_t child = fork();
		if (child == 0) {
			alarm(10);
			with_cupti_locked(do_nothing);
			_exit(count_entries("/proc/self/task") == 1 ? 0 : 91);
		}
		if (waitpid(child, &status, 0) < 0 || status != 0)
			_exit(92);
		usleep(4000);
	}
	return unused;
}

static void fork_storm(void)
{
	pthread_t threads[4];
	for (int i = 0; i < 4; i++)
		pthread_create(&threads[i], NULL, fork_often, NULL);
	for (int i = 0; i < 4; i++)
		pthread_join(threads[i], NULL);
}

static _Atomic int barking;

static void *bark(void *unused)
{
	barking = 1;
	exit_at_once(0);
	return unused;
}

/* A watchdog calls _exit, and a moment later the main thread would go on to its own end. */
static void lose_to_a_watchdog(void)
{
	pthread_t watchdog;
	pthread_create(&watchdog, NULL, bark, NULL);
	while (!barking)
		usleep(1000);
	usleep(50000);
}

static void end_main_thread(void)
{
	pthread_exit(NULL);
}

/* A thread that opens a file meanwhile, however briefly, takes the number from this one. */
static void reuse_lowest_descriptor(void)
{
	int lowest = dup(0);
	close(lowest);
	for (long end = milliseconds(CLOCK_MONOTONIC) + 800; milliseconds(CLOCK_MONOTONIC) < end; close(lowest))
		if (dup(0) != lowest)
			exit(90);
}

static void *reuse_in_thread(void *unused)
{
	reuse_lowest_descriptor();
	return unused;
}

static void reuse_without_main_thread(void)
{
	/* pthread_exit opens the unwinder's library, unless that is loaded. */
	dlopen("libgcc_s.so.1", RTLD_NOW);
	pthread_t thread;
	pthread_create(&thread, NULL, reuse_in_thread, NULL);
	pthread_exit(NULL);
}

static void lower_address_limit(void)
{
	setrlimit(RLIMIT_AS, &(struct rlimit){300 << 20, 300 << 20});
}

static void use_up_descriptors(void)
{
	while (open("/dev/null", O_RDONLY) >= 0)
		continue;
}

int play_trick(const char *name)
{
	static const struct {
		const char *name;
		void (*play)(void);
	} tricks[] = {
		{"threads", print_threads},
		{"descriptors", print_descriptors},
		{"peak", print_peak},
		{"close-each", close_each},
		{"closefrom", close_from},
		{"close-range", close_a_range},
		{"close-by-syscall", close_by_syscall},
		{"close-by-instruction", close_by_instruction},
		{"dup2-each", overwrite_each},
		{"write-files", write_files},
		{"lower-file-limit", lower_file_limit},
		{"lower-address-limit", lower_address_limit},
		{"use-up-descriptors", use_up_descriptors},
		{"watchdog", lose_to_a_watchdog},
		{"pthread-exit", end_main_thread},
		{"reuse-lowest", reuse_lowest_descriptor},
		{"reuse-lowest-without-main", reuse_without_main_thread},
		{"unshare", enter_user_namespace},
		{"exit-in-handler", exit_in_handler},
		{"exit-with-cupti-locked", exit_with_cupti_locked},
		{"exit-in-vfork", exit_in_vfork},
		{"hold-back-sigterm", hold_back_sigterm},
		{"fork-storm", fork_storm},
	};
	for (size_t i = 0; i < sizeof tricks / sizeof *tricks; i++) {
		if (strcmp(name, tricks[i].name) == 0) {
			tricks[i].play();
			return 1;
		}
	}
	return 0;
}
