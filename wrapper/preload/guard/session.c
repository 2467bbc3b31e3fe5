/* The files through which a process and the wrapper tell each other of the session. */
#include <sys/mman.h>

#include "guard.h"

/* A process that finds no free seat is traced all the same, with nobody told. */
static struct seat spare_seat;

struct guard_library guard = {.seat = &spare_seat, .take_seat = take_seat};

static int session_path(char path[PATH_MAX], const char *name)
{
	const char *dir = getenv(SESSION_VARIABLE);
	return dir && snprintf(path, PATH_MAX, "%s/%s", dir, name) < PATH_MAX;
}

/* Tells the wrapper something. The text is a link's target, since under "ulimit -f 0" a write would kill the process. */
void leave_link(const char *name, const char *text)
{
	char path[PATH_MAX];
	if (session_path(path, name) && symlink(text, path) < 0) {
		/* Another process has left it already. */
	}
}

/* Tells whether nsys's agent is there, running, and in this process's namespaces. */
enum reach session_reach(void)
{
	char path[PATH_MAX];
	char alive[256];
	char line[1024];
	if (!session_path(path, "alive") || !read_text(path, alive, sizeof alive))
		return SESSION_GONE;
	char *rest;
	const char *namespaces = strtok_r(alive, "\n", &rest);
	const char *agent = strtok_r(NULL, "\n", &rest);
	const char *started = strtok_r(NULL, "\n", &rest);
	if (!started)
		return SESSION_GONE;

	char pid[64] = "";
	char net[64] = "";
	if (readlink("/proc/self/ns/pid", pid, sizeof pid - 1) < 0 || readlink("/proc/self/ns/net", net, sizeof net - 1) < 0) {
		/* The wrapper could not read them either, or they will differ. */
	}
	snprintf(line, sizeof line, "%s %s", pid, net);
	if (strcmp(line, namespaces) != 0)
		return SESSION_FENCED_OFF;

	/* The start time tells the agent from a process on another node. */
	if (!read_text(agent, line, sizeof line) || *stat_field(line, 3) == 'Z')
		return SESSION_GONE;
	if (leading_number(stat_field(line, 22)) != leading_number(started))
		return SESSION_GONE;
	return *stat_field(line, 3) == 'T' ? SESSION_STOPPED : SESSION_REACHABLE;
}

int open_roster(void)
{
	char path[PATH_MAX];
	if (guard.roster)
		return 1;
	int fd = session_path(path, "roster") ? open(path, O_RDWR | O_CLOEXEC) : -1;
	if (fd < 0)
		return 0;
	void *roster = mmap(NULL, sizeof(struct roster), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	if (roster == MAP_FAILED)
		return 0;
	guard.roster = roster;
	return 1;
}

static struct seat *claim_free_seat(void)
{
	for (size_t i = 0; i < COUNT(guard.roster->seats); i++) {
		int32_t vacant = 0;
		if (atomic_compare_exchange_strong(&guard.roster->seats[i].pid, &vacant, getpid()))
			return &guard.roster->seats[i];
	}
	return &spare_seat;
}

/* Tells the wrapper who this process is, once. */
void take_seat(void)
{
	static _Atomic pid_t seated;
	static _Atomic pid_t published;
	if (atomic_exchange(&seated, getpid()) == getpid()) {
		/* Another thread may be at it. The wait has an end, since this may be a signal handler above that one. */
		for (int tries = 0; published != getpid() && tries < 1000; tries++)
			usleep(100);
		return;
	}
	uint32_t serial = ++guard.roster->serials;
	struct seat *seat = claim_free_seat();
	const char *rank = getenv("RANK");
	seat->serial = serial;
	seat->rank = rank && *rank >= '0' && *rank <= '9' ? (int32_t)leading_number(rank) : -1;
	snprintf(seat->name, sizeof seat->name, "%s", program_invocation_short_name);
	seat->stage = SEAT_SETTLED;
	guard.seat = seat;
	published = getpid();
}

/* For a forked child, which shares the roster's memory. */
void leave_seat_to_parent(void)
{
	guard.seat = &spare_seat;
}
