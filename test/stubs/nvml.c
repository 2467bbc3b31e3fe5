/* A stand-in for libnvidia-ml.so.1, under the real go-nvml. scenario.h describes its node. */
#include <nvml.h>
#include <pthread.h>
#include <stdint.h>

#include "scenario.h"

/* go-nvml's header wraps each handle's pointer in a struct. */
#define POSITION(h) ((intptr_t)(h).handle - 1)
#define POINT(h, position) ((h)->handle = (void *)(intptr_t)((position) + 1))

#define UNIT(device) \
	struct scenario s; \
	read_scenario(&s); \
	struct unit *u = &s.units[POSITION(device)]; \
	if (u->lost > 0) \
		return NVML_ERROR_GPU_IS_LOST

/* Defines a query for one number, which MIG slices do not answer. */
#define QUERY(function, type, key, scale) \
	nvmlReturn_t function(nvmlDevice_t device, type *out) \
	{ \
		UNIT(device); \
		*out = (type)(u->key * scale); \
		return u->key < 0 ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS; \
	}

QUERY(nvmlDeviceGetMinorNumber, unsigned, minor, 1)
QUERY(nvmlDeviceGetGpuInstanceId, unsigned, instance, 1)
QUERY(nvmlDeviceGetComputeInstanceId, unsigned, instance, 0)
QUERY(nvmlDeviceGetPowerUsage, unsigned, watts, 1000)
QUERY(nvmlDeviceGetTotalEnergyConsumption, unsigned long long, joules, 1000)
QUERY(nvmlDeviceGetCurrentClocksEventReasons, unsigned long long, reasons, 1)

static void chatter(const struct scenario *s)
{
	if (s->chatter)
		dprintf(STDOUT_FILENO, "a library's warning\n{\"error\":\"a library's log\"}\nand no end of line");
}

/* The driver starts one GPU at a time. */
static void start_gpu(const struct scenario *s, int position)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static char started[MAX_UNITS];
	pthread_mutex_lock(&lock);
	if (s->cold && !started[position]) {
		started[position] = 1;
		log_to("started", "%s\n", s->units[position].uuid);
		for (int waited = 0; waited < s->cold; waited += 10)
			usleep(10000);
	}
	pthread_mutex_unlock(&lock);
}

static int attached;

static nvmlReturn_t start(int attach)
{
	attached = attach;
	struct scenario s;
	int found = read_scenario(&s);
	chatter(&s);
	while (s.hang)
		pause();
	for (unsigned i = 0; attach && nth_unit(&s, -1, i) >= 0; i++)
		start_gpu(&s, nth_unit(&s, -1, i));
	return found ? NVML_SUCCESS : NVML_ERROR_DRIVER_NOT_LOADED;
}

nvmlReturn_t nvmlInit_v2(void)
{
	return start(1);
}

/* nsys starts NVML this way too, and is told that there is no driver. */
nvmlReturn_t nvmlInitWithFlags(unsigned flags)
{
	extern char *program_invocation_short_name;
	if (strcmp(program_invocation_short_name, "gpuwrap-gpu"))
		return NVML_ERROR_DRIVER_NOT_LOADED;
	return start(!(flags & NVML_INIT_FLAG_NO_ATTACH));
}

nvmlReturn_t nvmlShutdown(void)
{
	return NVML_SUCCESS;
}

const char *nvmlErrorString(nvmlReturn_t result)
{
	if (result == NVML_ERROR_GPU_IS_LOST)
		return "GPU is lost";
	return result == NVML_ERROR_DRIVER_NOT_LOADED ? "Driver Not Loaded" : "Unknown Error";
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count)
{
	struct scenario s;
	read_scenario(&s);
	for (*count = 0; (attached || !s.eager) && nth_unit(&s, -1, *count) >= 0;)
		++*count;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device)
{
	struct scenario s;
	read_scenario(&s);
	int position = nth_unit(&s, -1, index);
	if (position >= 0 && s.units[position].lost > 0)
		return NVML_ERROR_GPU_IS_LOST;
	if (position >= 0)
		start_gpu(&s, position);
	return POINT(device, position) ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device)
{
	struct scenario s;
	read_scenario(&s);
	for (int i = 0; i < s.count; i++) {
		if (strcmp(s.units[i].uuid, uuid))
			continue;
		if (s.units[i].lost > 0)
			return NVML_ERROR_GPU_IS_LOST;
		start_gpu(&s, s.units[i].parent < 0 ? i : s.units[i].parent);
		POINT(device, i);
		return NVML_SUCCESS;
	}
	return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned *index)
{
	UNIT(device);
	*index = 0;
	for (int i = 0; i < POSITION(device); i++)
		*index += s.units[i].parent == u->parent;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPersistenceMode(nvmlDevice_t device, nvmlEnableState_t *mode)
{
	UNIT(device);
	*mode = s.cold ? NVML_FEATURE_DISABLED : NVML_FEATURE_ENABLED;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned size)
{
	UNIT(device);
	return snprintf(uuid, size, "%s", u->uuid) < (int)size ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

/* A slice's name lacks its profile, which is the harder case. */
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned size)
{
	UNIT(device);
	return snprintf(name, size, "%s", (u->parent < 0 ? u : &s.units[u->parent])->name) < (int)size ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory)
{
	UNIT(device);
	memory->total = (unsigned long long)u->mib << 20;
	memory->used = u->used < 0 ? 0 : (unsigned long long)u->used << 20;
	memory->free = memory->total - memory->used;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending)
{
	UNIT(device);
	*current = *pending = (unsigned)u->sliced;
	return u->sliced ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned *count)
{
	(void)device;
	*count = 7;
	return NVML_SUCCESS;
}

/* Index 0 is left empty, as after a slice has been destroyed. */
nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index, nvmlDevice_t *slice)
{
	struct scenario s;
	read_scenario(&s);
	return POINT(slice, nth_unit(&s, (int)POSITION(device), index - 1)) ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetAttributes_v2(nvmlDevice_t device, nvmlDeviceAttributes_t *attributes)
{
	UNIT(device);
	attributes->gpuInstanceSliceCount = attributes->computeInstanceSliceCount = (unsigned)u->sevenths;
	attributes->memorySizeMB = (unsigned long long)u->mib;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates)
{
	UNIT(device);
	chatter(&s);
	while (u->stuck > 0)
		pause();
	if (u->crash > 0)
		abort();
	long long load = u->load < 0 ? s.load : u->load;
	rates->gpu = rates->memory = (unsigned)load;
	return load < 0 || u->sliced || u->parent >= 0 ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor, unsigned *celsius)
{
	UNIT(device);
	*celsius = (unsigned)u->celsius;
	return sensor != NVML_TEMPERATURE_GPU || u->celsius < 0 ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t kind, nvmlEccCounterType_t counter, unsigned long long *count)
{
	UNIT(device);
	*count = kind == NVML_MEMORY_ERROR_TYPE_UNCORRECTED ? (unsigned long long)u->ecc : 0;
	return counter != NVML_VOLATILE_ECC || u->ecc < 0 ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *processes)
{
	UNIT(device);
	if (u->pid > 0)
		s.pids[s.pid_count++] = (int)u->pid;
	unsigned room = *count;
	if (room < (*count = (unsigned)s.pid_count))
		return NVML_ERROR_INSUFFICIENT_SIZE;
	for (int i = 0; i < s.pid_count; i++)
		processes[i] = (nvmlProcessInfo_t){(unsigned)s.pids[i], 512 << 20, UINT32_MAX, UINT32_MAX};
	return NVML_SUCCESS;
}

struct nvmlEventSet_st {
	nvmlDevice_t device;
	long long told;
};

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set)
{
	set->handle = calloc(1, sizeof *set->handle);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types, nvmlEventSet_t set)
{
	set.handle->device = device;
	return types == nvmlEventTypeXidCriticalError ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

/* As for a caller without privileges, only a card's Xid is told, and never that of a slice. */
nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *event, unsigned milliseconds)
{
	for (unsigned waited = 0; waited < milliseconds; waited += 1000, sleep(1)) {
		UNIT(set.handle->device);
		if (u->xid > 0 && u->xid != set.handle->told) {
			*event = (nvmlEventData_t){set.handle->device, nvmlEventTypeXidCriticalError, (unsigned long long)u->xid, UINT32_MAX, UINT32_MAX};
			set.handle->told = u->xid;
			return NVML_SUCCESS;
		}
	}
	return NVML_ERROR_TIMEOUT;
}

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t *support)
{
	UNIT(device);
	support->isSupportedDevice = u->gpm > 0;
	return support->version == NVML_GPM_SUPPORT_VERSION ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

struct nvmlGpmSample_st {
	struct unit unit;
	int taken;
};

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *sample)
{
	sample->handle = calloc(1, sizeof *sample->handle);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t device, nvmlGpmSample_t sample)
{
	UNIT(device);
	*sample.handle = (struct nvmlGpmSample_st){*u, 1};
	return u->gpm > 0 ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlGpmMigSampleGet(nvmlDevice_t device, unsigned instance, nvmlGpmSample_t sample)
{
	UNIT(device);
	for (int i = 0; i < s.count && u->gpm > 0; i++)
		if (s.units[i].parent == POSITION(device) && s.units[i].instance == (int)instance) {
			*sample.handle = (struct nvmlGpmSample_st){s.units[i], 1};
			return NVML_SUCCESS;
		}
	return NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *get)
{
	if (get->version != NVML_GPM_METRICS_GET_VERSION || !get->sample1.handle->taken || !get->sample2.handle->taken)
		return NVML_ERROR_INVALID_ARGUMENT;
	const struct unit *u = &get->sample2.handle->unit;
	for (unsigned i = 0; i < get->numMetrics; i++) {
		unsigned id = get->metrics[i].metricId;
		long long value = id == NVML_GPM_METRIC_SM_UTIL ? u->sm : id == NVML_GPM_METRIC_ANY_TENSOR_UTIL ? u->tensor : id == NVML_GPM_METRIC_DRAM_BW_UTIL ? u->dram : -1;
		get->metrics[i].value = (double)value;
		get->metrics[i].nvmlReturn = value < 0 ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
	}
	return NVML_SUCCESS;
}
