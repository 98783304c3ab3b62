// The controls of a test double of NVML. It has the GPUs of the CUDA driver's double, in the other
// order.
#pragma once

// Of the GPU that CUDA calls 1.
extern "C" void nvml_double_throttle(unsigned clock_mhz, unsigned long long reasons);
