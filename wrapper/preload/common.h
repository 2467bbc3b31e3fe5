/* What the guard and flush libraries share. Both are loaded into programs that
 * know nothing of them, so they print nothing and leave errno as it was. */
#ifndef GPUWRAP_COMMON_H
#define GPUWRAP_COMMON_H

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#ifndef SYS_close_range
#define SYS_close_range 436
#endif

#define EXPORT __attribute__((visibility("default")))
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Ask for the oldest versions, so that a build from a new glibc loads in a
 * container with an old one. */
#if defined(__x86_64__)
#define OLDEST_GLIBC "GLIBC_2.2.5"
#elif defined(__aarch64__)
#define OLDEST_GLIBC "GLIBC_2.17"
#endif
#ifdef OLDEST_GLIBC
__asm__(".symver dlerror, dlerror@" OLDEST_GLIBC);
__asm__(".symver dlopen, dlopen@" OLDEST_GLIBC);
__asm__(".symver dlsym, dlsym@" OLDEST_GLIBC);
__asm__(".symver pthread_create, pthread_create@" OLDEST_GLIBC);
__asm__(".symver pthread_join, pthread_join@" OLDEST_GLIBC);
#endif

/* The roster is a file that the wrapper and every process that asks for nsys
 * share as memory, so what a process wrote there outlives any death.
 * internal/task/nsys/roster.go is its other side. */

enum stage { SEAT_FILLING, SEAT_ENTERING, SEAT_SETTLED, SEAT_EXITED };

/* What keeps a process out of the trace. */
enum obstacle { NO_OBSTACLE, FORKED, RESOURCE_LIMIT, NO_MEMORY, SILENT_AGENT, NO_DISK, NSYS_FAILED };

/* While a window is closing, nsys visits each process and saves its records. */
enum window { WINDOW_CLOSED, WINDOW_OPEN, WINDOW_CLOSING };

struct seat {
	_Atomic int32_t pid; /* 0 while the seat is free */
	_Atomic uint32_t stage;
	_Atomic uint32_t obstacle;
	_Atomic uint32_t uses_cuda;
	uint32_t serial;           /* unlike a process id, never reused in a session */
	int32_t rank;              /* -1 if RANK is not set */
	_Atomic uint64_t activity; /* grows whenever there is something new to save */
	_Atomic uint64_t kernels;  /* grows when nsys is handed kernels */
	_Atomic uint64_t ranges;   /* grows with each NVTX range or mark */
	_Atomic uint32_t is_saved; /* nsys has emptied the process, and closed its capture file */
	char name[76];
};

struct roster {
	_Atomic uint32_t window;  /* the wrapper writes these three */
	_Atomic uint32_t allowed; /* processes may enter nsys until this many have */
	uint32_t follows_forks;
	_Atomic uint32_t admitted;
	_Atomic uint32_t serials;
	char unused[108];
	struct seat seats[1023];
};

_Static_assert(sizeof(struct seat) == 128 && sizeof(struct roster) == 128 * 1024, "the layout is a protocol");

/* NVTX hands this to a tool, which finds NVTX's function pointers through it. */
typedef const void *(*nvtx_tables)(uint32_t id);

/* What the guard library lends the flush library. */
struct guard_library {
	struct roster *roster;
	struct seat *_Atomic seat; /* this process's; never NULL */
	void (*take_seat)(void);
	/* Has nsys fill in NVTX's function pointers. */
	int (*connect_nvtx)(nvtx_tables);
};

/* What the flush library does for the guard library. */
struct flush_library {
	/* nsys has looked up this symbol of its CUPTI. Returns what to give it. */
	void *(*cupti_symbol)(void *cupti, const char *name, void *found);
	/* nsys has filled in one copy of NVTX. */
	void (*watch_nvtx)(nvtx_tables);
	/* nsys has entered this process, or has started to trace its CUDA. */
	void (*start)(int cuda);
	/* The process is about to end without its exit handlers. Returns only to the first thread that says so. */
	void (*finish)(int status);
};

typedef const struct flush_library *attach_flush(struct guard_library *);

/* After an upgrade, a running process may load the new flush library beside its old guard
 * library. So a change to either structure needs a new name for gpuwrap_attach_flush. */
_Static_assert(sizeof(struct guard_library) == 4 * sizeof(void *), "the layout is a protocol");
_Static_assert(sizeof(struct flush_library) == 4 * sizeof(void *), "the layout is a protocol");

/* A system call that passes through no library, and so not through the guard library's filters. */
static inline long kernel_call(long number, long a, long b, long c, long d, long e, long f)
{
#if defined(__x86_64__)
	register long fourth __asm__("r10") = d;
	register long fifth __asm__("r8") = e;
	register long sixth __asm__("r9") = f;
	long result = number;
	__asm__ volatile("syscall" : "+a"(result) : "D"(a), "S"(b), "d"(c), "r"(fourth), "r"(fifth), "r"(sixth) : "rcx", "r11", "memory");
#elif defined(__aarch64__)
	register long call __asm__("x8") = number;
	register long first __asm__("x0") = a;
	register long second __asm__("x1") = b;
	register long third __asm__("x2") = c;
	register long fourth __asm__("x3") = d;
	register long fifth __asm__("x4") = e;
	register long sixth __asm__("x5") = f;
	__asm__ volatile("svc 0" : "+r"(first) : "r"(call), "r"(second), "r"(third), "r"(fourth), "r"(fifth), "r"(sixth) : "memory");
	long result = first;
#else
#error "nsys runs on x86-64 and arm64 only"
#endif
	if (result >= 0 || result < -4095)
		return result;
	errno = (int)-result;
	return -1;
}

static inline long now_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static inline int read_text(const char *path, char *text, size_t size)
{
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0)
		return 0;
	ssize_t length = read(fd, text, size - 1);
	close(fd);
	text[length > 0 ? length : 0] = '\0';
	return length > 0;
}

/* Returns a field of a /proc/PID/stat line, counted as proc(5) does, from 3 on. */
static inline const char *stat_field(const char *line, int number)
{
	const char *field = strrchr(line, ')');
	for (int i = 2; field && i < number; i++) {
		field = strchr(field, ' ');
		if (field)
			field++;
	}
	return field ? field : "";
}

/* strtoul has had a new symbol version since glibc 2.38. */
static inline uint64_t leading_number(const char *text)
{
	uint64_t number = 0;
	for (; *text >= '0' && *text <= '9'; text++)
		number = number * 10 + (uint64_t)(*text - '0');
	return number;
}

/* A thread of ours must never be the one that takes the program's signals. */
static inline int start_quiet_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
	sigset_t all;
	sigset_t previous;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &previous);
	int failed = pthread_create(thread, NULL, run, argument);
	sigprocmask(SIG_SETMASK, &previous, NULL);
	return !failed;
}

#endif
