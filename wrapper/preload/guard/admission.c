/* Decides whether nsys can enter this process without harming it. nsys checks
 * none of this itself: it crashes, or makes the process exit. */
#include "guard.h"

/* nsys also takes a handful of threads and descriptors. The program may need what is
 * left at any later time, so each limit must leave several times nsys's share. */
#define ADDRESS_ROOM (4096 * MIB)
#define DATA_ROOM (1536 * MIB)
#define LEAST_STACK (1 * MIB)
#define LEAST_DESCRIPTORS 64
#define LEAST_THREADS 128
#define TRIAL_THREADS 5
#define TRIAL_DESCRIPTORS 12

/* nsys checks its cap on a capture file only after it has added a chunk. */
#define FILE_SLACK (4 * MIB)

static int allows(int resource, uint64_t amount)
{
	struct rlimit limit;
	return getrlimit((__rlimit_resource_t)resource, &limit) != 0 || limit.rlim_cur >= amount;
}

static int has_address_space(void)
{
	char line[1024] = "";
	read_text("/proc/self/stat", line, sizeof line);
	uint64_t mapped = leading_number(stat_field(line, 23));
	char pages[256] = ") R ";
	read_text("/proc/self/statm", pages + 4, sizeof pages - 4);
	uint64_t writable = leading_number(stat_field(pages, 4 + 5)) * (uint64_t)getpagesize();
	return allows(RLIMIT_AS, mapped + ADDRESS_ROOM) && allows(RLIMIT_DATA, writable + DATA_ROOM);
}

static int has_file_size(void)
{
	const char *cap = getenv("NSYS_INJECTION_STORAGE_SIZE_LIMIT");
	return allows(RLIMIT_FSIZE, cap ? leading_number(cap) + FILE_SLACK : RLIM_INFINITY);
}

static int has_descriptors(void)
{
	int opened[TRIAL_DESCRIPTORS];
	int count = 0;
	for (; count < TRIAL_DESCRIPTORS; count++) {
		opened[count] = open("/", O_PATH | O_CLOEXEC);
		if (opened[count] < 0)
			break;
	}
	for (int i = 0; i < count; i++)
		close(opened[i]);
	return count == TRIAL_DESCRIPTORS && allows(RLIMIT_NOFILE, LEAST_DESCRIPTORS);
}

/* Each thread starts the next, so that all of them exist at once. Returns how many could not be started. */
static void *start_threads(void *remaining)
{
	pthread_t next;
	if (remaining && start_quiet_thread(&next, start_threads, (char *)remaining - 1))
		pthread_join(next, &remaining);
	return remaining;
}

/* Only a trial shows how near a user's or a cgroup's limit is. */
static int has_threads(void)
{
	return allows(RLIMIT_NPROC, LEAST_THREADS) && allows(RLIMIT_STACK, LEAST_STACK) && !start_threads((void *)TRIAL_THREADS);
}

/* The wrapper allows as many processes as the job's memory limit has room for. */
static int take_memory(void)
{
	uint32_t admitted = guard.roster->admitted;
	while (admitted < guard.roster->allowed)
		if (atomic_compare_exchange_weak(&guard.roster->admitted, &admitted, admitted + 1))
			return 1;
	return 0;
}

enum obstacle find_obstacle(void)
{
	if (!has_address_space() || !has_file_size() || !has_descriptors() || !has_threads())
		return RESOURCE_LIMIT;
	return take_memory() ? NO_OBSTACLE : NO_MEMORY;
}
