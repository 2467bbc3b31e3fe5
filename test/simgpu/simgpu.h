/* What a program calls to give the simulated GPU work. The functions are in the
 * simulated libcupti, which is in the process only if nsys has loaded it. */
#ifndef SIMGPU_H
#define SIMGPU_H

#include <stdint.h>

/* The name under which dlopen finds it then. */
#define SIMGPU_CUPTI "libcupti.so.12"

/* Creates the context. Call it once, after cuInit. */
void sim_context(void);

/* Queues a kernel behind the stream's earlier work, and returns at once. Streams
 * count from 0. name must outlive the process's last flush. */
void sim_launch(const char *name, unsigned microseconds, unsigned stream);

/* Queues a copy of pinned memory to or from the GPU. */
void sim_copy(uint64_t bytes, int to_device, unsigned stream);

/* Waits until every stream has finished. */
void sim_synchronize(void);

/* cudaFree: waits until every stream has finished, and then for this long. */
void sim_free(unsigned microseconds);

/* Runs a kernel on stream 0 to its end, with no record of the wait. */
void sim_kernel(const char *name, unsigned microseconds);

/* cudaProfilerStart, or cudaProfilerStop. */
void sim_profiler(int start);

/* Calls a function with CUPTI's lock held, as a signal handler may find it. */
void sim_while_locked(void (*function)(void));

#endif
