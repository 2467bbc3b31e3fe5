/* The node that the stub NVML, the stub DCGM and the stub dcgmi all describe.
 *
 * It is the file that NVML_STUB names, or /run/nvml-stub, read afresh at each
 * call so that a test can change it. Lines about the node:
 *
 *   gpu UUID MINOR DEVICE-FILE NAME...    hidden, as by the driver, where a cgroup fences the file
 *   load PERCENT
 *   pid PID                               holds a context on every GPU
 *   hang                                  nvmlInit never returns
 *   cold MILLISECONDS                     persistence mode is off, and each GPU takes this long to start
 *   eager                                 NVML counts no GPU unless it may start all, as before driver 590
 *   chatter                               NVML prints on stdout, with and without ending its lines
 *   hostengine                            one is listening; FILE.paused exists while it is paused
 *   exporter SECONDS                      the site watches dcgm-exporter's usual fields at this interval
 *   dcgmi hang|STATUS                     see the dcgmi script
 *
 * Lines about the GPU or slice above them:
 *
 *   mig UUID INSTANCE SEVENTHS MIB        a slice of the last GPU
 *   set KEY NUMBER                        see KEYS
 *
 * FILE.started gets the UUID of each cold GPU that is started, and FILE.watches
 * the field and the interval, in milliseconds, of each watch.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Activities are percentages, and DCGM supports those that are set. "locked"
 * has another program hold the counters; "stuck" and "crash" act on a query. "lost"
 * has the GPU fall off the bus: it is still counted, and every call about it fails. */
#define KEYS(X) \
	X(gpm) X(load) X(used) X(watts) X(celsius) X(joules) X(reasons) X(ecc) X(xid) \
	X(sm) X(tensor) X(dram) X(locked) X(stuck) X(crash) X(pid) X(lost)

enum { MAX_UNITS = 32 };

struct unit {
	char uuid[80], name[80];
	int minor, parent, instance, sevenths, mib, sliced;
#define DECLARE(key) long long key;
	KEYS(DECLARE)
};

struct scenario {
	struct unit units[MAX_UNITS];
	int count, pids[MAX_UNITS], pid_count, load, hang, cold, eager, chatter, hostengine, exporter, paused;
};

static int fenced(const char *device)
{
	int fd = open(device, O_RDONLY);
	if (fd >= 0)
		close(fd);
	return fd < 0 && errno == EPERM;
}

static const char *scenario_path(void)
{
	return getenv("NVML_STUB") ? getenv("NVML_STUB") : "/run/nvml-stub";
}

/* Adds a line to the file beside the scenario that has this suffix. */
static void log_to(const char *suffix, const char *format, ...)
{
	char path[512];
	snprintf(path, sizeof path, "%s.%s", scenario_path(), suffix);
	FILE *file = fopen(path, "a");
	if (!file)
		return;
	va_list arguments;
	va_start(arguments, format);
	vfprintf(file, format, arguments);
	va_end(arguments);
	fclose(file);
}

/* A key that is not set reads -1. */
static int read_scenario(struct scenario *s)
{
	const char *path = scenario_path();
	char line[512], word[256];
	*s = (struct scenario){.load = -1};
	snprintf(line, sizeof line, "%s.paused", path);
	s->paused = access(line, F_OK) == 0;
	FILE *file = fopen(path, "r");
	if (!file)
		return 0;
	for (int card = -1; fgets(line, sizeof line, file) && s->count < MAX_UNITS && s->pid_count < MAX_UNITS;) {
#define UNSET(key) .key = -1,
		struct unit next = {.parent = -1, .mib = 81920, KEYS(UNSET)};
		long long value;
		if (sscanf(line, "gpu %79s %d %255s %79[^\n]", next.uuid, &next.minor, word, next.name) == 4) {
			if ((card = fenced(word) ? -1 : s->count) >= 0)
				s->units[s->count++] = next;
		} else if (card >= 0 && sscanf(line, "mig %79s %d %d %d", next.uuid, &next.instance, &next.sevenths, &next.mib) == 4) {
			s->units[next.parent = card].sliced = 1;
			s->units[s->count++] = next;
		} else if (card >= 0 && sscanf(line, "set %255s %lld", word, &value) == 2) {
#define ASSIGN(key) if (!strcmp(word, #key)) s->units[s->count - 1].key = value;
			KEYS(ASSIGN)
		}
		s->pid_count += sscanf(line, "pid %d", &s->pids[s->pid_count]) == 1;
		sscanf(line, "load %d", &s->load);
		sscanf(line, "cold %d", &s->cold);
		sscanf(line, "exporter %d", &s->exporter);
		s->eager |= !strncmp(line, "eager", 5);
		s->chatter |= !strncmp(line, "chatter", 7);
		s->hang |= !strncmp(line, "hang", 4);
		s->hostengine |= !strncmp(line, "hostengine", 10);
	}
	fclose(file);
	return 1;
}

/* The position of the nth unit with this parent, or -1. Whole GPUs have parent -1. */
static int nth_unit(const struct scenario *s, int parent, unsigned n)
{
	for (int i = 0; i < s->count; i++)
		if (s->units[i].parent == parent && n-- == 0)
			return i;
	return -1;
}
