/* Controls the test double of the CUDA driver. It has two devices, and runs no code: work is a
 * number of milliseconds, and finishes when the test says so. It is no evidence about hardware. */
#ifndef STEPWATCH_TESTS_CUDA_DRIVER_H
#define STEPWATCH_TESTS_CUDA_DRIVER_H

#include <cuda.h>

extern "C" {

void double_launch(CUstream stream, double milliseconds);
void double_finish_work();
/* Waiting for one event breaks a rule until this is called; any wider wait always does. */
void double_allow_event_waits();
/* As a kernel that faults does, for the rest of the current context's life. */
void double_fault();
void double_use_pool(unsigned long long bytes);
/* Each later call of the driver first calls `hook`, on its thread. Null ends that. */
void double_on_each_call(void (*hook)());
int double_events_created();
/* Every documented rule that was broken, a line each. */
const char* double_broken_rules();
}

#endif
