/* A stand-in for libdcgm and its hostengine, under the real go-dcgm. It is as
 * strict as the real one: a watch fails whole for mixed GPUs or one unsupported
 * field; the cache has only what is watched, not even a UUID; the shortest interval
 * of a field's watchers holds for all; and a watch's first value is blank.
 * It has no embedded mode. scenario.h describes its node.
 *
 * A GPU's or instance's id is its position in the scenario.
 */
#include <dcgm_agent.h>
#include <dcgm_structs.h>
#include <dcgm_structs_internal.h>
#include <sys/time.h>

#include "scenario.h"

enum { MAX_GROUPS = 64, UUID = 54, FIRST_ACTIVITY = 1001, ACTIVITIES = 12 };

static struct group {
	unsigned members[MAX_UNITS], count;
} groups[MAX_GROUPS], field_groups[MAX_GROUPS];
static unsigned group_count, field_group_count;

/* Times are in microseconds. The interval is 0 where there is no watch. */
static struct watch {
	long long since, interval;
} watches[MAX_UNITS][ACTIVITIES];

#define CONNECTED(handle) \
	struct scenario s; \
	if (!read_scenario(&s) || !s.hostengine || !handle) \
	return DCGM_ST_CONNECTION_NOT_VALID

static long long now(void)
{
	struct timeval time;
	gettimeofday(&time, NULL);
	return time.tv_sec * 1000000LL + time.tv_usec;
}

static long long activity(const struct unit *u, unsigned field)
{
	return field == 1001 || field == 1002 ? u->sm : field == 1004 ? u->tensor : field == 1005 ? u->dram : -1;
}

static struct unit *card_of(struct scenario *s, unsigned id)
{
	return &s->units[s->units[id].parent < 0 ? (int)id : s->units[id].parent];
}

const char *errorString(dcgmReturn_t result)
{
	switch (result) {
	case DCGM_ST_NOT_SUPPORTED:
		return "Feature not supported";
	case DCGM_ST_CONNECTION_NOT_VALID:
		return "Host engine connection invalid/disconnected";
	case DCGM_ST_GROUP_INCOMPATIBLE:
		return "The GPUs of this group are incompatible with each other for the requested operation";
	case DCGM_ST_PROFILING_LIBRARY_ERROR:
		return "The third-party Profiling module returned an unrecoverable error";
	default:
		return "Generic unspecified error";
	}
}

dcgmReturn_t dcgmInit(void)
{
	return DCGM_ST_OK;
}

dcgmReturn_t dcgmShutdown(void)
{
	return DCGM_ST_OK;
}

dcgmReturn_t dcgmConnect_v2(const char *address, dcgmConnectV2Params_t *parameters, dcgmHandle_t *handle)
{
	(void)parameters;
	CONNECTED(address);
	*handle = 1;
	return DCGM_ST_OK;
}

dcgmReturn_t dcgmDisconnect(dcgmHandle_t handle)
{
	return handle ? DCGM_ST_OK : DCGM_ST_BADPARAM;
}

dcgmReturn_t dcgmGetAllSupportedDevices(dcgmHandle_t handle, unsigned ids[DCGM_MAX_NUM_DEVICES], int *count)
{
	CONNECTED(handle);
	for (*count = 0; nth_unit(&s, -1, (unsigned)*count) >= 0; ++*count)
		ids[*count] = (unsigned)nth_unit(&s, -1, (unsigned)*count);
	return DCGM_ST_OK;
}

dcgmReturn_t dcgmGetGpuInstanceHierarchy(dcgmHandle_t handle, dcgmMigHierarchy_v2 *hierarchy)
{
	CONNECTED(handle);
	for (int i = 0; i < s.count; i++) {
		if (s.units[i].parent < 0)
			continue;
		dcgmMigHierarchyInfo_v2 *entry = &hierarchy->entityList[hierarchy->count++];
		entry->entity = (dcgmGroupEntityPair_t){DCGM_FE_GPU_I, (unsigned)i};
		entry->parent = (dcgmGroupEntityPair_t){DCGM_FE_GPU, (unsigned)s.units[i].parent};
		entry->info.nvmlInstanceId = (unsigned)s.units[i].instance;
		strcpy(entry->info.gpuUuid, s.units[s.units[i].parent].uuid);
	}
	return DCGM_ST_OK;
}

dcgmReturn_t dcgmProfGetSupportedMetricGroups(dcgmHandle_t handle, dcgmProfGetMetricGroups_t *supported)
{
	CONNECTED(handle);
	for (unsigned short field = 1001; field <= 1012; field++)
		if (activity(&s.units[supported->gpuId], field) >= 0)
			supported->metricGroups[0].fieldIds[supported->metricGroups[0].numFieldIds++] = field;
	supported->numMetricGroups = 1;
	return supported->metricGroups[0].numFieldIds ? DCGM_ST_OK : DCGM_ST_NOT_SUPPORTED;
}

dcgmReturn_t dcgmGroupCreate(dcgmHandle_t handle, dcgmGroupType_t type, const char *name, dcgmGpuGrp_t *group)
{
	CONNECTED(handle);
	*group = group_count;
	return type == DCGM_GROUP_EMPTY && name && group_count++ < MAX_GROUPS ? DCGM_ST_OK : DCGM_ST_MAX_LIMIT;
}

dcgmReturn_t dcgmGroupAddEntity(dcgmHandle_t handle, dcgmGpuGrp_t group, dcgm_field_entity_group_t kind, dcgm_field_eid_t id)
{
	CONNECTED(handle);
	groups[group].members[groups[group].count++] = id;
	return (kind == DCGM_FE_GPU_I) == (s.units[id].parent >= 0) ? DCGM_ST_OK : DCGM_ST_BADPARAM;
}

dcgmReturn_t dcgmGroupDestroy(dcgmHandle_t handle, dcgmGpuGrp_t group)
{
	CONNECTED(handle);
	groups[group].count = 0;
	return DCGM_ST_OK;
}

dcgmReturn_t dcgmFieldGroupCreate(dcgmHandle_t handle, int count, const unsigned short *fields, const char *name, dcgmFieldGrp_t *group)
{
	CONNECTED(handle);
	if (!name || field_group_count == MAX_GROUPS)
		return DCGM_ST_MAX_LIMIT;
	struct group *made = &field_groups[*group = field_group_count++];
	for (made->count = 0; (int)made->count < count; made->count++)
		made->members[made->count] = fields[made->count];
	return DCGM_ST_OK;
}

dcgmReturn_t dcgmFieldGroupDestroy(dcgmHandle_t handle, dcgmFieldGrp_t group)
{
	CONNECTED(handle);
	field_groups[group].count = 0;
	return DCGM_ST_OK;
}

dcgmReturn_t dcgmWatchFields(dcgmHandle_t handle, dcgmGpuGrp_t group, dcgmFieldGrp_t fields, long long microseconds, double age, int kept)
{
	CONNECTED(handle);
	const struct group *g = &groups[group], *f = &field_groups[fields];
	for (unsigned i = 0; i < g->count; i++) {
		const struct unit *card = card_of(&s, g->members[i]), *first = card_of(&s, g->members[0]);
		if (strcmp(card->name, first->name) || card->sliced != first->sliced)
			return DCGM_ST_GROUP_INCOMPATIBLE;
		if (card->locked > 0 && !s.paused)
			return DCGM_ST_PROFILING_LIBRARY_ERROR;
		for (unsigned j = 0; j < f->count; j++)
			if (activity(card, f->members[j]) < 0)
				return DCGM_ST_NOT_SUPPORTED;
	}
	for (unsigned j = 0; j < f->count; j++) {
		log_to("watches", "%u %lld\n", f->members[j], microseconds / 1000);
		for (unsigned i = 0; i < g->count; i++) {
			struct watch *watch = &watches[g->members[i]][f->members[j] - FIRST_ACTIVITY];
			*watch = (struct watch){watch->interval ? watch->since : now(), microseconds};
		}
	}
	return microseconds > 0 && (age > 0 || kept > 0) ? DCGM_ST_OK : DCGM_ST_BADPARAM;
}

dcgmReturn_t dcgmUpdateAllFields(dcgmHandle_t handle, int wait)
{
	(void)wait;
	CONNECTED(handle);
	return DCGM_ST_OK;
}

/* The exporter has watched since the epoch. It leaves out SM activity, as it does by default. */
static struct watch watch_of(const struct scenario *s, unsigned id, unsigned field)
{
	struct watch own = watches[id][field - FIRST_ACTIVITY];
	long long site = s->exporter * 1000000LL;
	if (!site || field == 1002 || activity(&s->units[id], field) < 0)
		return own;
	return (struct watch){0, own.interval && own.interval < site ? own.interval : site};
}

dcgmReturn_t dcgmGetCacheManagerFieldInfo(dcgmHandle_t handle, dcgmCacheManagerFieldInfo_v4_t *info)
{
	CONNECTED(handle);
	if (info->version != dcgmCacheManagerFieldInfo_version4)
		return DCGM_ST_VER_MISMATCH;
	if (info->fieldId < FIRST_ACTIVITY || info->fieldId >= FIRST_ACTIVITY + ACTIVITIES)
		return DCGM_ST_NOT_WATCHED;
	long long own = watches[info->entityId][info->fieldId - FIRST_ACTIVITY].interval;
	struct watch all = watch_of(&s, info->entityId, info->fieldId);
	info->numWatchers = 0;
	if (all.interval && !all.since)
		info->watchers[info->numWatchers++].monitorIntervalUsec = s.exporter * 1000000LL;
	if (own)
		info->watchers[info->numWatchers++].monitorIntervalUsec = own;
	return info->numWatchers ? DCGM_ST_OK : DCGM_ST_NOT_WATCHED;
}

/* A value that fails has a status, and reads as 0. The call succeeds all the same. */
static dcgmFieldValue_v1 cached(const struct scenario *s, unsigned id, unsigned short field)
{
	dcgmFieldValue_v1 value = {.fieldId = field, .fieldType = DCGM_FT_INT64, .status = DCGM_ST_NOT_WATCHED};
	if (field < FIRST_ACTIVITY || field >= FIRST_ACTIVITY + ACTIVITIES)
		return value;
	struct watch watch = watch_of(s, id, field);
	if (!watch.interval)
		return value;
	long long updates = (now() - watch.since) / watch.interval;
	value.status = DCGM_ST_OK;
	value.fieldType = DCGM_FT_DOUBLE;
	value.ts = watch.since + updates * watch.interval;
	value.value.dbl = s->paused || !updates ? DCGM_FP64_BLANK : (double)activity(&s->units[id], field) / 100;
	return value;
}

dcgmReturn_t dcgmEntityGetLatestValues(dcgmHandle_t handle, dcgm_field_entity_group_t kind, int id, unsigned short fields[], unsigned count, dcgmFieldValue_v1 values[])
{
	(void)kind;
	CONNECTED(handle);
	for (unsigned i = 0; i < count; i++)
		values[i] = cached(&s, (unsigned)id, fields[i]);
	return DCGM_ST_OK;
}

dcgmReturn_t dcgmEntitiesGetLatestValues(dcgmHandle_t handle, dcgmGroupEntityPair_t entities[], unsigned entity_count, unsigned short fields[], unsigned field_count, unsigned flags, dcgmFieldValue_v2 values[])
{
	CONNECTED(handle);
	for (unsigned i = 0; i < entity_count * field_count; i++) {
		dcgmGroupEntityPair_t entity = entities[i / field_count];
		const struct unit *u = &s.units[entity.entityId];
		dcgmFieldValue_v1 value = cached(&s, entity.entityId, fields[i % field_count]);
		if (flags & DCGM_FV_FLAG_LIVE_DATA) {
			/* Activity cannot be had live. */
			value = (dcgmFieldValue_v1){.fieldId = value.fieldId, .fieldType = DCGM_FT_STRING, .ts = now()};
			if (value.fieldId != UUID || entity.entityGroupId != DCGM_FE_GPU)
				return DCGM_ST_GENERIC_ERROR;
			strcpy(value.value.str, u->lost > 0 ? DCGM_STR_BLANK : u->uuid);
		}
		values[i] = (dcgmFieldValue_v2){
			.entityGroupId = entity.entityGroupId, .entityId = entity.entityId,
			.fieldId = value.fieldId, .fieldType = value.fieldType, .status = value.status, .ts = value.ts,
		};
		memcpy(&values[i].value, &value.value, sizeof value.value);
	}
	return DCGM_ST_OK;
}
