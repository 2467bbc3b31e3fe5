/* Prints the descriptors, signal state and limits that it inherited, and then
 * runs its arguments. It is linked statically, since nsys's preloaded library
 * opens descriptors of its own. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static void print_state(void)
{
	sigset_t blocked;
	sigprocmask(SIG_BLOCK, NULL, &blocked);
	for (int number = 1; number < NSIG; number++) {
		struct sigaction action;
		if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
			printf("ignored %d\n", number);
		if (sigismember(&blocked, number) == 1)
			printf("blocked %d\n", number);
	}
	for (int fd = 0; fd < 256; fd++)
		if (fcntl(fd, F_GETFD) >= 0)
			printf("descriptor %d, terminal %d\n", fd, isatty(fd));
	struct rlimit files;
	getrlimit(RLIMIT_NOFILE, &files);
	printf("files %ld of %ld, umask %03o, controlling terminal %d\n", (long)files.rlim_cur, (long)files.rlim_max, umask(0),
	       open("/dev/tty", O_RDONLY) >= 0);
}

int main(int argc, char **argv)
{
	print_state();
	fflush(stdout);
	return argc > 1 ? execvp(argv[1], argv + 1) : 0;
}
