/* What the process's other threads are doing. nsys's are known by their names. */
#include <dirent.h>

#include "flush.h"

static int read_stat(const char *thread, char line[512])
{
	char path[PATH_MAX];
	snprintf(path, sizeof path, "/proc/self/task/%s/stat", thread);
	return read_text(path, line, 512);
}

/* Returns whether the line of /proc of any thread passes the test, or -1 if they cannot be listed. */
static int any_thread(int (*passes)(const char *line))
{
	DIR *threads = opendir("/proc/self/task");
	if (!threads)
		return -1;
	int found = 0;
	for (struct dirent *thread = readdir(threads); thread && !found; thread = readdir(threads)) {
		char line[512];
		/* One that cannot be read has an empty line. */
		if (thread->d_name[0] != '.')
			found = passes(read_stat(thread->d_name, line) ? line : "");
	}
	closedir(threads);
	return found;
}

/* The writer gets its final name only once it has done its first task. */
static int is_writer(const char *line)
{
	return strstr(line, "([NSys])") || strstr(line, "TaskRunner)");
}

static int is_running_writer(const char *line)
{
	int is_caller = leading_number(line) == (uint64_t)syscall(SYS_gettid);
	return !is_caller && is_writer(line) && *stat_field(line, 3) != 'S';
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

/* That can be only after the main thread has called pthread_exit. */
int has_only_profiler_threads(void)
{
	char main_thread[16];
	char line[512];
	snprintf(main_thread, sizeof main_thread, "%d", (int)getpid());
	if (!read_stat(main_thread, line) || *stat_field(line, 3) != 'Z')
		return 0;
	/* A listing can miss a thread that another starts as it ends, so it is taken twice. */
	return any_thread(is_the_programs) == 0 && any_thread(is_the_programs) == 0;
}
