// Times a CUDA kernel without stalling the GPU, and checks the figures against CUDA's own events.
//
//   nvcc -std=c++20 -I$(stepwatch config --include-dir) -c saxpy.cu
//   c++ saxpy.o $(stepwatch config --libs) -L/usr/local/cuda/lib64 -lcudart_static -o saxpy
#include <cuda_runtime.h>

#include <cmath>
#include <iostream>
#include <stepwatch/stepwatch.hpp>
#include <string>

namespace {

constexpr int kCount = 1 << 26;
constexpr int kSteps = 100;

void check(cudaError_t result) {
  if (result != cudaSuccess) throw stepwatch::Error(cudaGetErrorString(result));
}

__global__ void saxpy(float scale, const float* x, float* y) {
  const int at = blockIdx.x * blockDim.x + threadIdx.x;
  y[at] += scale * x[at];
}

int run() {
  stepwatch::cuda_stream();  // says what is missing, where there is no GPU
  cudaStream_t raw_stream = nullptr;
  check(cudaStreamCreateWithFlags(&raw_stream, cudaStreamNonBlocking));
  const stepwatch::Stream stream = stepwatch::cuda_stream(raw_stream);

  float* x = nullptr;
  check(cudaMallocAsync(&x, 2 * kCount * sizeof(float), raw_stream));
  check(cudaMemsetAsync(x, 0, 2 * kCount * sizeof(float), raw_stream));
  const auto launch = [&] { saxpy<<<kCount / 256, 256, 0, raw_stream>>>(2, x, x + kCount); };
  launch();  // the first launch loads the kernel

  stepwatch::Seconds ours{};
  stepwatch::DeviceTimer<> timer([&](stepwatch::Seconds time, const std::string&) { ours = time; },
                                 stream);
  cudaEvent_t start = nullptr;
  cudaEvent_t end = nullptr;
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&end));

  check(cudaEventRecord(start, raw_stream));
  stepwatch::TimedBlock all_steps = timer.wrap();
  for (int step = 0; step < kSteps; ++step) {
    {
      STEPWATCH_DEVICE_SECTION("saxpy", stream);
      launch();
    }
    // The last step takes the wait, or the steps would only be as long as their launches.
    if (step == kSteps - 1) {
      all_steps.end();
      check(cudaEventRecord(end, raw_stream));
      stepwatch::wait_for_devices();
    }
    stepwatch::work({.bytes = 3.0 * kCount * sizeof(float)});
    stepwatch::step();
  }
  timer.flush();

  float theirs_ms = 0;
  check(cudaEventSynchronize(end));
  check(cudaEventElapsedTime(&theirs_ms, start, end));
  const double ratio = ours.count() * 1000 / theirs_ms;
  std::cout << stepwatch::format_table(stepwatch::snapshot(), "saxpy")
            << "\nDeviceTimer / CUDA events: " << ratio << '\n';
  if (const auto peak = stepwatch::peak_memory(stream))
    std::cout << peak->source << ": " << peak->bytes << " bytes\n";
  return std::abs(ratio - 1) <= 0.02 ? 0 : 1;
}

}  // namespace

int main() {
  try {
    return run();
  } catch (const stepwatch::Error& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
