/* What the process's other threads are doing. nsys's are known by their names. */
#include <dirent.h>
#include <sys/prctl.h>

#include "flush.h"

#define UNSHARE_FIRST (1u << 1) /* CLOSE_RANGE_UNSHARE */

/* A search for a thread whose line of /proc passes a test. */
struct search {
	int (*passes)(const char *line);
	uint64_t caller; /* the thread that asks, which is left out */
	int found;       /* -1 if the threads cannot be listed */
};

static void search_threads(struct search *search)
{
	DIR *threads = opendir("/proc/self/task");
	if (!threads)
		return;
	search->found = 0;
	for (struct dirent *thread = readdir(threads); thread && !search->found; thread = readdir(threads)) {
		char path[PATH_MAX];
		char line[512] = ""; /* stays empty for a thread that cannot be read */
		if (thread->d_name[0] == '.' || leading_number(thread->d_name) == search->caller)
			continue;
		snprintf(path, sizeof path, "/proc/self/task/%s/stat", thread->d_name);
		read_text(path, line, sizeof line);
		search->found = search->passes(line);
	}
	closedir(threads);
}

/* A file that is opened here would take the program's lowest free descriptor. The
 * program might close it and reuse the number, and then lose its file to our close.
 * So this thread first takes an empty table of its own, which needs Linux 5.9. */
static void *search_with_own_descriptors(void *search)
{
	prctl(PR_SET_NAME, THREAD_NAME);
	kernel_call(SYS_close_range, 0, ~0u, UNSHARE_FIRST, 0, 0, 0);
	search_threads(search);
	return NULL;
}

/* Returns whether any other thread passes the test, or -1 if they cannot be listed. */
static int any_thread(int (*passes)(const char *line))
{
	struct search search = {passes, (uint64_t)syscall(SYS_gettid), -1};
	pthread_t searcher;
	if (start_quiet_thread(&searcher, search_with_own_descriptors, &search))
		pthread_join(searcher, NULL);
	else
		search_threads(&search);
	return search.found;
}

/* The writer gets its final name only once it has done its first task. */
static int is_writer(const char *line)
{
	return strstr(line, "([NSys])") || strstr(line, "TaskRunner)");
}

static int is_running_writer(const char *line)
{
	return is_writer(line) && *stat_field(line, 3) != 'S';
}

int is_writer_running(void)
{
	return any_thread(is_running_writer) > 0;
}

static int is_the_programs(const char *line)
{
	int is_profilers = is_writer(line) || strstr(line, "([NSys") || strstr(line, "CommsProcesso") || strstr(line, "(" THREAD_NAME ")");
	return !is_profilers && *stat_field(line, 3) != 'Z';
}

/* The link goes with the main thread. Reading it takes no descriptor, which suits a frequent check. */
static int has_main_thread_ended(void)
{
	char first;
	return readlink("/proc/self/exe", &first, 1) < 0 && errno == ENOENT;
}

/* True when the program's threads have all ended, the main one by pthread_exit. */
int has_only_profiler_threads(void)
{
	if (!has_main_thread_ended())
		return 0;
	/* A listing can miss a thread that another starts as it ends, so it is taken twice. */
	return any_thread(is_the_programs) == 0 && any_thread(is_the_programs) == 0;
}
