/* Stands for a thread of the program that closes all descriptors with its own system call,
 * just after nsys has made room in its capture file for the CLOSE_AFTER_GROWTH-th time. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>

/* The C library's own function, which the guard library does not see being called. */
static void close_unseen(void)
{
	long (*real_syscall)(long, ...) = dlsym(dlopen("libc.so.6", RTLD_LAZY), "syscall");
	real_syscall(SYS_close_range, 3, ~0u, 0);
}

int posix_fallocate(int fd, off_t offset, off_t length)
{
	static _Atomic int growths;
	int (*next)(int, off_t, off_t) = dlsym(RTLD_NEXT, "posix_fallocate");
	int failure = next(fd, offset, length);
	if (++growths == atoi(getenv("CLOSE_AFTER_GROWTH")))
		close_unseen();
	return failure;
}
