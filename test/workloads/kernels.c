/* Launches kernels into the stub CUPTI, and ends in the way that argv[1] names. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void (*launch)(void (*)(void));

/* What cuInit does. A framework's own CUPTI may be loaded before or after nsys's. */
static void start_cuda(void)
{
	int (*initialize)(void);
	if (getenv("OTHER_CUPTI"))
		dlopen(getenv("OTHER_CUPTI"), RTLD_NOW | RTLD_GLOBAL);
	*(void **)&initialize = dlsym(dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW), "InitializeInjection");
	if (initialize() != 1)
		exit(90);
	*(void **)&launch = dlsym(dlopen(getenv("CUPTI_STUB"), RTLD_NOW), "stub_launch");
}

static void launch_many(int count)
{
	while (count-- > 0)
		launch(NULL);
}

static int thread_count(void)
{
	int count = -2;
	for (DIR *tasks = opendir("/proc/self/task"); readdir(tasks);)
		count++;
	return count;
}

static void exit_in_handler(int number)
{
	(void)number;
	_exit(7);
}

static void raise_signal(void)
{
	raise(SIGUSR1);
}

/* Each child takes CUPTI's lock, as nsys's exit handlers would. */
static void *fork_storm(void *unused)
{
	for (int i = 0; i < 400; i++) {
		int status;
		pid_t child = fork();
		if (child == 0) {
			alarm(10);
			launch(NULL);
			_exit(thread_count() == 1 ? 0 : 91);
		}
		if (waitpid(child, &status, 0) < 0 || status != 0)
			_exit(92);
		usleep(2000);
	}
	return unused;
}

int main(int argc, char **argv)
{
	const char *ending = argc > 1 ? argv[1] : "";
#define ENDING(name) (strcmp(ending, name) == 0)
	if (ENDING("no-cuda")) {
		usleep(300000);
		_exit(thread_count());
	}
	if (ENDING("forked") && fork() > 0)
		return wait(NULL) > 0 ? 0 : 93;
	start_cuda();
	launch_many(100);

	if (ENDING("_exit") || ENDING("forked"))
		_exit(7);
	if (ENDING("_Exit"))
		_Exit(7);
	if (ENDING("handler") || ENDING("handler-locked")) {
		signal(SIGUSR1, exit_in_handler);
		if (ENDING("handler-locked"))
			launch(raise_signal);
		raise_signal();
	}
	if (ENDING("vfork")) {
		if (vfork() == 0)
			_exit(0);
		launch_many(100);
		_exit(7);
	}
	if (ENDING("storm")) {
		pthread_t threads[4];
		for (int i = 0; i < 4; i++)
			pthread_create(&threads[i], NULL, fork_storm, NULL);
		for (int i = 0; i < 4; i++)
			pthread_join(threads[i], NULL);
		_exit(7);
	}
	if (ENDING("blocked")) {
		/* Only the flush thread could take this signal, and it must not. */
		sigset_t term;
		sigemptyset(&term);
		sigaddset(&term, SIGTERM);
		sigprocmask(SIG_BLOCK, &term, NULL);
		kill(getpid(), SIGTERM);
		usleep(100000);
		_exit(7);
	}
	if (ENDING("busy")) {
		/* A kernel each millisecond; each dot on stdout stands for one. */
		for (;; usleep(1000)) {
			launch(NULL);
			if (write(1, ".", 1) < 0)
				return 94;
		}
	}
	if (ENDING("wait"))
		return getchar() == EOF ? 7 : 95;
	return 7;
}
