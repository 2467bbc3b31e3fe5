/* A stand-in for libcupti. Like the real one it keeps records in the process,
 * under a lock, until they are flushed or the process exits properly.
 *
 * Each flush appends "PID FLAG KERNELS" to the file that CUPTI_STUB_LOG names.
 * CUPTI_STUB_FLUSH_MS makes a flush hold the lock that long. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { AT_EXIT = 9 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static long pending;
static int torn_down;

int cuptiActivityFlushAll(unsigned flag)
{
	const char *delay = getenv("CUPTI_STUB_FLUSH_MS");
	pthread_mutex_lock(&lock);
	if (torn_down)
		abort();
	if (delay && flag != AT_EXIT)
		usleep(1000 * (useconds_t)atoi(delay));
	char line[64];
	int length = snprintf(line, sizeof line, "%d %u %ld\n", (int)getpid(), flag, pending);
	int log = open(getenv("CUPTI_STUB_LOG"), O_WRONLY | O_CREAT | O_APPEND, 0600);
	if (write(log, line, (size_t)length) != length)
		abort();
	close(log);
	pending = 0;
	pthread_mutex_unlock(&lock);
	return 0;
}

/* Records a kernel, and calls back with the lock held. */
void stub_launch(void (*while_locked)(void))
{
	pthread_mutex_lock(&lock);
	pending++;
	if (while_locked)
		while_locked();
	pthread_mutex_unlock(&lock);
}

/* A flush after this is a crash, and a flush thread gets time to make one. */
void stub_tear_down(void)
{
	cuptiActivityFlushAll(AT_EXIT);
	torn_down = 1;
	usleep(400000);
}
