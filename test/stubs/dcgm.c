/* A stand-in for libdcgm and its hostengine, under the real go-dcgm. It is as
 * strict as the real one is documented to be: a watch fails whole for mixed GPUs
 * or one unsupported field. It has no embedded mode. scenario.h describes its node.
 *
 * A GPU's or instance's id is its position in the scenario.
 */
#include <dcgm_agent.h>
#include <dcgm_structs.h>

#include "scenario.h"

enum { MAX_GROUPS = 64 };

static struct group {
	unsigned members[MAX_UNITS], count;
} groups[MAX_GROUPS], field_groups[MAX_GROUPS];
static unsigned group_count, field_group_count;
static char watched[MAX_UNITS];

#define CONNECTED(handle) \
	struct scenario s; \
	if (!read_scenario(&s) || !s.hostengine || !handle) \
	return DCGM_ST_CONNECTION_NOT_VALID

static long long activity(const struct unit *u, unsigned field)
{
	return field == 1002 ? u->sm : field == 1004 ? u->tensor : field == 1005 ? u->dram : -1;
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
	for (unsigned i = 0; i < g->count; i++)
		watched[g->members[i]] = 1;
	return microseconds > 0 && (age > 0 || kept > 0) ? DCGM_ST_OK : DCGM_ST_BADPARAM;
}

dcgmReturn_t dcgmUpdateAllFields(dcgmHandle_t handle, int wait)
{
	(void)wait;
	CONNECTED(handle);
	return DCGM_ST_OK;
}

dcgmReturn_t dcgmEntityGetLatestValues(dcgmHandle_t handle, dcgm_field_entity_group_t kind, int id, unsigned short fields[], unsigned count, dcgmFieldValue_v1 values[])
{
	CONNECTED(handle);
	for (unsigned i = 0; i < count; i++) {
		values[i] = (dcgmFieldValue_v1){.fieldId = fields[i], .fieldType = DCGM_FT_DOUBLE};
		if (fields[i] == 54 && kind == DCGM_FE_GPU) {
			values[i].fieldType = DCGM_FT_STRING;
			strcpy(values[i].value.str, s.units[id].uuid);
		} else if (!watched[id]) {
			values[i].status = DCGM_ST_NOT_WATCHED;
		} else {
			values[i].value.dbl = s.paused ? DCGM_FP64_BLANK : (double)activity(&s.units[id], fields[i]) / 100;
		}
	}
	return DCGM_ST_OK;
}
