#ifndef PROBE_H
#define PROBE_H

#include <time.h>

/* main.c */
long milliseconds(clockid_t clock);

/* gpu.c */
void start_cuda(void);
void run_kernel(unsigned microseconds);
void queue_kernel(unsigned microseconds, unsigned stream);
void synchronize(void);
void set_profiler(int on);
void with_cupti_locked(void (*function)(void));

/* tricks.c. Reports whether it knows the trick. */
int play_trick(const char *name);

#endif
