/* A stand-in for libnvidia-ml.so.1, under the real go-nvml.
 *
 * The scenario is the file that NVML_STUB names, or /run/nvml-stub. It is read
 * afresh at each call, so a test can change it. Its lines are:
 *
 *   gpu UUID MINOR DEVICE-FILE NAME...   hidden, as by the driver, where a cgroup fences the file
 *   load PERCENT
 *   pid PID                              holds a context on every GPU
 *   hang                                 nvmlInit never returns
 */
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS = 0, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, INSUFFICIENT_SIZE = 7, DRIVER_NOT_LOADED = 9 };
enum { MAX = 16 };

struct gpu {
	char uuid[80], name[80];
	unsigned minor;
};

struct process {
	unsigned pid;
	unsigned long long memory;
	unsigned gpu_instance, compute_instance;
};

static struct scenario {
	struct gpu gpus[MAX];
	unsigned gpu_count, pids[MAX], pid_count;
	int load, hang;
} now;

static int fenced(const char *device)
{
	int fd = open(device, O_RDONLY);
	if (fd >= 0)
		close(fd);
	return fd < 0 && errno == EPERM;
}

static int load_scenario(void)
{
	const char *path = getenv("NVML_STUB");
	FILE *file = fopen(path ? path : "/run/nvml-stub", "r");
	if (!file)
		return DRIVER_NOT_LOADED;
	now = (struct scenario){.load = -1};
	for (char line[512], device[256]; fgets(line, sizeof line, file) && now.gpu_count < MAX && now.pid_count < MAX;) {
		struct gpu *gpu = &now.gpus[now.gpu_count];
		if (sscanf(line, "gpu %79s %u %255s %79[^\n]", gpu->uuid, &gpu->minor, device, gpu->name) == 4)
			now.gpu_count += !fenced(device);
		now.pid_count += sscanf(line, "pid %u", &now.pids[now.pid_count]) == 1;
		sscanf(line, "load %d", &now.load);
		now.hang |= strncmp(line, "hang", 4) == 0;
	}
	fclose(file);
	return SUCCESS;
}

int nvmlInit_v2(void)
{
	int result = load_scenario();
	while (now.hang)
		pause();
	return result;
}

/* nsys starts NVML this way, and is told that there is no driver. */
int nvmlInitWithFlags(unsigned flags)
{
	(void)flags;
	return DRIVER_NOT_LOADED;
}

int nvmlShutdown(void)
{
	return SUCCESS;
}

const char *nvmlErrorString(int result)
{
	return result == DRIVER_NOT_LOADED ? "Driver Not Loaded" : "Unknown Error";
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
	*count = now.gpu_count;
	return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, struct gpu **gpu)
{
	*gpu = &now.gpus[index % MAX];
	return index < now.gpu_count ? SUCCESS : INVALID_ARGUMENT;
}

int nvmlDeviceGetUUID(struct gpu *gpu, char *uuid, unsigned size)
{
	return snprintf(uuid, size, "%s", gpu->uuid) < (int)size ? SUCCESS : INSUFFICIENT_SIZE;
}

int nvmlDeviceGetName(struct gpu *gpu, char *name, unsigned size)
{
	return snprintf(name, size, "%s", gpu->name) < (int)size ? SUCCESS : INSUFFICIENT_SIZE;
}

int nvmlDeviceGetMinorNumber(struct gpu *gpu, unsigned *minor)
{
	*minor = gpu->minor;
	return SUCCESS;
}

int nvmlDeviceGetMemoryInfo(struct gpu *gpu, unsigned long long total_free_used[3])
{
	(void)gpu;
	total_free_used[0] = total_free_used[1] = 80ULL << 30;
	total_free_used[2] = 0;
	return SUCCESS;
}

int nvmlDeviceGetUtilizationRates(struct gpu *gpu, unsigned gpu_and_memory[2])
{
	(void)gpu;
	load_scenario();
	gpu_and_memory[0] = gpu_and_memory[1] = (unsigned)now.load;
	return now.load < 0 ? NOT_SUPPORTED : SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v3(struct gpu *gpu, unsigned *count, struct process *processes)
{
	(void)gpu;
	load_scenario();
	unsigned room = *count;
	*count = now.pid_count;
	if (room < now.pid_count)
		return INSUFFICIENT_SIZE;
	for (unsigned i = 0; i < now.pid_count; i++)
		processes[i] = (struct process){now.pids[i], 1 << 20, UINT32_MAX, UINT32_MAX};
	return SUCCESS;
}
