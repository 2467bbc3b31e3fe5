/* The flush library gets a process's records to the disk while it still runs.
 *
 * They wait in two places. CUPTI keeps kernels until a buffer fills. nsys then
 * queues every record, NVTX's too, for a writer that only a later event wakes.
 * Both are emptied when the process calls exit; _exit and signals lose them.
 *
 * So a thread flushes CUPTI four times a second, and then wakes the writer with an
 * NVTX mark. Each mark says how much activity came before it, which lets a report
 * tell a whole trace from one that has lost its tail.
 *
 * The guard library loads this one into the processes that nsys enters. */
#ifndef GPUWRAP_FLUSH_H
#define GPUWRAP_FLUSH_H

#include "../common.h"

#define THREAD_NAME "gpuwrap-flush"

/* thread.c */
extern struct guard_library *guard;
void note_activity(void);
void prepare_delivery(void);
void note_delivery(void);
void await_delivered_records(void);

/* siblings.c */
int is_writer_running(void);
int has_only_profiler_threads(void);

/* cupti.c */
void *cupti_symbol(void *cupti, const char *name, void *found);
void flush_cupti(int forced);
int is_cupti_watched(void);
void forget_cupti_buffers(void);

/* nvtx.c */
void watch_nvtx(nvtx_tables tables);
int prepare_marks(void);
void emit_mark(const char *text);

#endif
