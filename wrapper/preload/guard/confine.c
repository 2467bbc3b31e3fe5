/* The functions that nsys's library calls in place of the C library's, so that it
 * cannot harm the process, and so that the flush library learns of its CUPTI. */
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include "guard.h"

#define DEFERRED_VARIABLE "GPUWRAP_SESSION_DEFERRED"

static void note_lost_file(int failure)
{
	guard.seat->obstacle = failure == ENOSPC || failure == EDQUOT ? NO_DISK : RESOURCE_LIMIT;
}

static int is_capture_file(const char *path)
{
	return strstr(path, "/injection_files/") && strstr(path, "_storage.dat");
}

/* A file that nsys only reads is closed again at once, so it is not sheltered. */
static int nsys_open(const char *path, int flags, mode_t mode)
{
	int fd = open(path, flags, mode);
	/* Each window has a new capture file. Without one, nsys leaves the process out and says nothing. */
	if (fd < 0 && flags & O_CREAT && strstr(path, "/injection_files/"))
		note_lost_file(errno);
	if (is_capture_file(path))
		guard.seat->is_saved = 0;
	return (flags & O_ACCMODE) == O_RDONLY ? fd : shelter_descriptor(fd);
}

static int nsys_socket(int domain, int type, int protocol)
{
	return shelter_descriptor(socket(domain, type, protocol));
}

static int nsys_eventfd(unsigned count, int flags)
{
	return shelter_descriptor(eventfd(count, flags));
}

static int nsys_epoll_create1(int flags)
{
	return shelter_descriptor(epoll_create1(flags));
}

static int nsys_timerfd_create(int clock, int flags)
{
	return shelter_descriptor(timerfd_create(clock, flags));
}

/* A program that makes its own system calls can still close these descriptors. nsys's
 * thread would then spin, or sleep for ever while the program's exit waits for it. */
static int nsys_epoll_wait(int fd, struct epoll_event *events, int most, int timeout_ms)
{
	enum { LONGEST_MS = 1000, CLOSED_MS = 20 };
	int count = epoll_wait(fd, events, most, timeout_ms < 0 || timeout_ms > LONGEST_MS ? LONGEST_MS : timeout_ms);
	if (count >= 0 || errno == EINTR)
		return count;
	usleep(CLOSED_MS * 1000);
	return 0;
}

/* The capture file that nsys last extended, and one that could not grow; or -1. */
static _Atomic int growing = -1;
static _Atomic int stunted = -1;
/* Where nsys has mapped the start of its capture file, which says how long that is. */
static void *_Atomic header;
static _Atomic size_t header_length;
static _Atomic int header_fd = -1;

/* Under --inject=all, nsys opened its first file before it was confined, so this goes by the name. */
static void note_if_saved(int fd)
{
	char link[32];
	char path[PATH_MAX] = "";
	snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
	/* A forked child closes its copy of its parent's file. */
	if (readlink(link, path, sizeof path - 1) > 0 && is_capture_file(path) && guard.seat->pid == getpid())
		guard.seat->is_saved = 1;
}

static int nsys_close(int fd)
{
	note_if_saved(fd);
	int expected = fd;
	atomic_compare_exchange_strong(&stunted, &expected, -1);
	expected = fd;
	atomic_compare_exchange_strong(&growing, &expected, -1);
	expected = fd;
	atomic_compare_exchange_strong(&header_fd, &expected, -1);
	release_descriptor(fd);
	return close(fd);
}

/* Keeps nsys from raising the length in the header of a file that could not grow.
 * The agent would crash on a file that is shorter than its header says. */
static void freeze_header(int fd)
{
	void *copy = fd == header_fd ? mmap(NULL, header_length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) : MAP_FAILED;
	if (copy == MAP_FAILED)
		return;
	memcpy(copy, header, header_length);
	mremap(copy, header_length, header_length, MREMAP_MAYMOVE | MREMAP_FIXED, header);
}

static void give_up_file(int fd, int failure)
{
	note_lost_file(failure);
	stunted = fd;
	freeze_header(fd);
}

/* nsys crashes when its capture file cannot grow: on a full disk, or under a limit
 * that the program has lowered since. It is told that the file grew, and its
 * further records go to memory that is thrown away. */
static int nsys_fallocate(int fd, off_t offset, off_t length)
{
	struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
	getrlimit(RLIMIT_FSIZE, &limit);
	int too_large = (rlim_t)(offset + length) > limit.rlim_cur;
	int failure = too_large || fd == stunted ? EFBIG : posix_fallocate(fd, offset, length);
	growing = fd;
	if (failure && fd != stunted)
		give_up_file(fd, failure);
	return 0;
}

static void *map_throwaway(void *address, size_t length, int protection)
{
	return mmap(address, length, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/* nsys also crashes when it cannot map the new part, as when the program has just closed the file. */
static void *nsys_mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
	if (fd >= 0 && fd == stunted)
		return map_throwaway(address, length, protection);
	void *mapped = mmap(address, length, protection, flags, fd, offset);
	if (fd < 0 || fd != growing)
		return mapped;
	if (mapped == MAP_FAILED) {
		give_up_file(fd, errno);
		return map_throwaway(address, length, protection);
	}
	if (offset == 0) {
		header = mapped;
		header_length = length;
		header_fd = fd;
	}
	return mapped;
}

/* nsys exits if its agent does not answer. */
static void nsys_exit(int status)
{
	escape_from_nsys(SILENT_AGENT);
	exit(status);
}

static void nsys_exit_at_once(int status)
{
	escape_from_nsys(SILENT_AGENT);
	_exit(status);
}

static void nsys_abort(void)
{
	escape_from_nsys(NSYS_FAILED);
	abort();
}

/* nsys aborts if the working directory has been deleted. */
static char *nsys_getcwd(char *buffer, size_t size)
{
	char *found = getcwd(buffer, size);
	if (found || errno == ERANGE || errno == EINVAL)
		return found;
	return buffer ? strncpy(buffer, "/", size) : strdup("/");
}

/* nsys 2025.6 would preload libnvperf, at 213 MiB a process, so that its CUPTI finds
 * that by name. CUPTI needs it for some GPUs only, and gets it here when it asks. */
static void *cupti_dlopen(const char *name, int flags)
{
	const char *deferred = name && strstr(name, "libnvperf_") ? getenv(DEFERRED_VARIABLE) : NULL;
	for (size_t span; deferred && *deferred; deferred += span + (deferred[span] != '\0')) {
		char path[PATH_MAX];
		span = strcspn(deferred, ":");
		snprintf(path, sizeof path, "%.*s", (int)span, deferred);
		dlopen(path, RTLD_LAZY | RTLD_GLOBAL);
	}
	return dlopen(name, flags);
}

/* Kept apart so that nsys_dlsym can end in a jump: dlsym goes by its caller's address. */
__attribute__((noinline)) static void *find_in_cupti(void *cupti, const char *name)
{
	static const struct binding bindings[] = {{"dlopen", cupti_dlopen}};
	void *found = dlsym(cupti, name);
	if (found && strcmp(name, "cuptiSubscribe") == 0)
		rebind_library(found, bindings, COUNT(bindings));
	return found && flusher ? flusher->cupti_symbol(cupti, name, found) : found;
}

static void *nsys_dlsym(void *library, const char *name)
{
	if (library != RTLD_DEFAULT && library != RTLD_NEXT && strncmp(name, "cupti", 5) == 0)
		return find_in_cupti(library, name);
	return dlsym(library, name);
}

void confine_nsys(const void *address_within)
{
	static const struct binding bindings[] = {
		{"open", nsys_open},
		{"open64", nsys_open},
		{"socket", nsys_socket},
		{"eventfd", nsys_eventfd},
		{"epoll_create1", nsys_epoll_create1},
		{"epoll_wait", nsys_epoll_wait},
		{"timerfd_create", nsys_timerfd_create},
		{"close", nsys_close},
		{"posix_fallocate", nsys_fallocate},
		{"posix_fallocate64", nsys_fallocate},
		{"mmap", nsys_mmap},
		{"mmap64", nsys_mmap},
		{"exit", nsys_exit},
		{"_exit", nsys_exit_at_once},
		{"abort", nsys_abort},
		{"getcwd", nsys_getcwd},
		{"dlsym", nsys_dlsym},
	};
	rebind_library(address_within, bindings, COUNT(bindings));
}
