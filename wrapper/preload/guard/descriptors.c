/* Keeps nsys's descriptors out of the program's way.
 *
 * A program may close every descriptor that it did not open, and then get the same
 * numbers for its own files, into which nsys would write. So nsys's descriptors are
 * moved to high numbers and listed here, and interpose.c passes over them.
 *
 * All of this is safe in a signal handler, and between vfork and exec. */
#include <sys/stat.h>

#include "guard.h"

/* A higher number would make each fork copy a larger table. */
#define HIGHEST 8192
#define PLACES 32

struct place {
	_Atomic int fd; /* 0 while the place is free */
	/* nsys may close a descriptor through stdio, where we do not see it. These two
	 * tell nsys's file from a later one that has the same number. */
	dev_t device;
	ino_t inode;
};

static struct place places[PLACES];
static _Atomic int ever_used;

/* fstat has had a new symbol version since glibc 2.33. */
static int identify(int fd, struct stat *file)
{
	return raw_syscall(SYS_fstat, fd, (long)file, 0, 0, 0, 0) == 0;
}

static int is_current(const struct place *place, int fd)
{
	struct stat file;
	int saved = errno;
	int same = identify(fd, &file) && file.st_dev == place->device && file.st_ino == place->inode;
	errno = saved;
	return same;
}

static int move_up(int fd)
{
	struct rlimit limit = {.rlim_cur = HIGHEST};
	getrlimit(RLIMIT_NOFILE, &limit);
	int lowest = (int)(limit.rlim_cur < HIGHEST ? limit.rlim_cur : HIGHEST) - PLACES;
	int moved = fcntl(fd, F_DUPFD_CLOEXEC, lowest);
	if (moved < 0)
		return fd;
	raw_syscall(SYS_close, fd, 0, 0, 0, 0, 0);
	return moved;
}

/* Takes what a call that opens a descriptor returned, and gives what to return in its place. */
int shelter_descriptor(int fd)
{
	struct stat file;
	int saved = errno;
	if (fd < 0 || !identify(fd, &file))
		return fd;
	fd = move_up(fd);
	release_descriptor(fd);
	ever_used = 1;
	for (size_t i = 0; i < PLACES; i++) {
		int vacant = 0;
		if (atomic_compare_exchange_strong(&places[i].fd, &vacant, fd)) {
			places[i].device = file.st_dev;
			places[i].inode = file.st_ino;
			break;
		}
	}
	errno = saved;
	return fd;
}

void release_descriptor(int fd)
{
	for (size_t i = 0; i < PLACES; i++) {
		int expected = fd;
		atomic_compare_exchange_strong(&places[i].fd, &expected, 0);
	}
}

int is_sheltered(int fd)
{
	for (size_t i = 0; ever_used && fd > 0 && i < PLACES; i++)
		if (places[i].fd == fd)
			return is_current(&places[i], fd);
	return 0;
}

/* Returns the lowest of nsys's descriptors from first on, or -1. */
int next_sheltered(unsigned first)
{
	int lowest = -1;
	for (size_t i = 0; ever_used && i < PLACES; i++) {
		int fd = places[i].fd;
		if (fd > 0 && (unsigned)fd >= first && (lowest < 0 || fd < lowest) && is_current(&places[i], fd))
			lowest = fd;
	}
	return lowest;
}
