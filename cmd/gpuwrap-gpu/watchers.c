/* Asks the hostengine who watches a field, as "dcgmi test --introspect" does. go-dcgm has no
 * such call and keeps its connection to itself, so this makes one more to the library that it has loaded. */
#define _GNU_SOURCE
#include <dlfcn.h>

#include "watchers.h"

/* DCGM stamps each of its structures with a size and a version, and refuses one that it does not know. */
#define STAMP(structure, version) ((unsigned)sizeof(structure) | (version) << 24)

enum { OK = 0, NOT_WATCHED = -16, CONNECT_MS = 2000 };

struct connection_options {
	unsigned stamp, persists, timeout_ms, is_socket;
};

/* The layout is the same from DCGM 4.0 to 4.6. */
struct field_report {
	unsigned stamp, flags, entity, entity_group;
	unsigned short field;
	short status;
	long long statistics[6];
	int samples, watcher_count;
	struct {
		unsigned kind, connection;
		long long interval, kept_for;
	} watchers[GW_MAX_WATCHERS];
};

static int (*report_on)(uintptr_t, struct field_report *);

/* Returns 0 if it cannot. The connection ends with go-dcgm's. */
uintptr_t gw_connect_for_watchers(const char *address, int is_socket)
{
	int (*connect_to)(const char *, struct connection_options *, uintptr_t *) = dlsym(RTLD_DEFAULT, "dcgmConnect_v2");
	report_on = dlsym(RTLD_DEFAULT, "dcgmGetCacheManagerFieldInfo");
	struct connection_options options = {STAMP(options, 2u), 0, CONNECT_MS, (unsigned)is_socket};
	uintptr_t connection = 0;
	if (!connect_to || !report_on || connect_to(address, &options, &connection) != OK)
		return 0;
	return connection;
}

/* Gives each watcher's interval in microseconds, and returns their number, or -1 if the engine does not tell. */
int gw_list_watchers(uintptr_t connection, unsigned entity_group, unsigned entity, unsigned short field, long long *intervals)
{
	struct field_report report = {.stamp = STAMP(report, 4u), .entity = entity, .entity_group = entity_group, .field = field};
	int result = report_on(connection, &report);
	if (result == NOT_WATCHED)
		return 0;
	if (result != OK || report.watcher_count < 0 || report.watcher_count > GW_MAX_WATCHERS)
		return -1;
	for (int i = 0; i < report.watcher_count; i++)
		intervals[i] = report.watchers[i].interval;
	return report.watcher_count;
}
