/* What the flush and guard libraries share. Both are loaded into programs that
 * know nothing of them, so they print nothing and leave errno as it was.
 * internal/inject is the other side of this protocol. */
#ifndef GPUWRAP_SESSION_H
#define GPUWRAP_SESSION_H

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SESSION_VARIABLE "GPUWRAP_SESSION"

/* Fills path with the name of one of the session's files. */
static inline int sign_path(char path[PATH_MAX], const char *name)
{
	const char *dir = getenv(SESSION_VARIABLE);
	return dir && snprintf(path, PATH_MAX, "%s/%s", dir, name) < PATH_MAX;
}

static inline void leave_sign(const char *name, const char *text)
{
	char path[PATH_MAX];
	int fd = sign_path(path, name) ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;
	if (fd < 0)
		return;
	if (write(fd, text, strlen(text)) < 0)
		unlink(path);
	close(fd);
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
	for (int i = 2; field && i < number; i++)
		if ((field = strchr(field, ' ')))
			field++;
	return field ? field : "";
}

enum reach { SESSION_GONE, SESSION_FENCED_OFF, SESSION_REACHABLE };

/* Before nsys 2025.6, a program that cannot reach nsys's agent is made to exit
 * with status 1. This tells whether it can. */
static inline enum reach session_reach(void)
{
	char path[PATH_MAX], alive[256], line[1024];
	if (!sign_path(path, "alive") || !read_text(path, alive, sizeof alive))
		return SESSION_GONE;
	char *rest;
	const char *namespaces = strtok_r(alive, "\n", &rest);
	const char *agent = strtok_r(NULL, "\n", &rest);
	const char *started = strtok_r(NULL, "\n", &rest);
	if (!started)
		return SESSION_GONE;

	char pid[64] = "", net[64] = "";
	if (readlink("/proc/self/ns/pid", pid, sizeof pid - 1) < 0 || readlink("/proc/self/ns/net", net, sizeof net - 1) < 0) {
		/* The wrapper could not read them either, or they will differ. */
	}
	snprintf(line, sizeof line, "%s %s", pid, net);
	if (strcmp(line, namespaces) != 0)
		return SESSION_FENCED_OFF;

	/* The start time tells the agent from a process on another node. */
	if (!read_text(agent, line, sizeof line) || *stat_field(line, 3) == 'Z')
		return SESSION_GONE;
	const char *field = stat_field(line, 22);
	size_t length = strlen(started);
	return strncmp(field, started, length) == 0 && field[length] == ' ' ? SESSION_REACHABLE : SESSION_GONE;
}

#endif
