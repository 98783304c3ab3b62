// A real OpenCL queue and a kernel to keep it busy, for the tests and the benchmark.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <stdexcept>
#include <string>

namespace stepwatch::test {

class OpenClRig {
 public:
  explicit OpenClRig(cl_command_queue_properties properties = CL_QUEUE_PROFILING_ENABLE) {
    cl_platform_id platform = nullptr;
    check(clGetPlatformIDs(1, &platform, nullptr));
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device_, nullptr));
    cl_int status = 0;
    context = clCreateContext(nullptr, 1, &device_, nullptr, nullptr, &status);
    check(status);
    queue = clCreateCommandQueue(context, device_, properties, &status);
    check(status);
  }
  OpenClRig(const OpenClRig&) = delete;
  OpenClRig& operator=(const OpenClRig&) = delete;
  OpenClRig(OpenClRig&&) = delete;
  OpenClRig& operator=(OpenClRig&&) = delete;

  ~OpenClRig() {
    clFinish(queue);
    if (kernel_ != nullptr) clReleaseKernel(kernel_);
    if (result_ != nullptr) clReleaseMemObject(result_);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
  }

  // The caller releases the event.
  cl_event launch(cl_int rounds) {
    if (kernel_ == nullptr) build_kernel();
    check(clSetKernelArg(kernel_, 1, sizeof rounds, &rounds));
    const std::size_t items = 1;
    cl_event event = nullptr;
    check(clEnqueueNDRangeKernel(queue, kernel_, 1, nullptr, &items, nullptr, 0, nullptr, &event));
    return event;
  }

  // Nothing queued from now on runs until the event is given to `release`.
  [[nodiscard]] cl_event hold() const {
    cl_event gate = clCreateUserEvent(context, nullptr);
    check(clEnqueueBarrierWithWaitList(queue, 1, &gate, nullptr));
    return gate;
  }

  static void release(cl_event gate) {
    check(clSetUserEventStatus(gate, CL_COMPLETE));
    clReleaseEvent(gate);
  }

  static cl_ulong profiled_ns(cl_event event, cl_profiling_info moment) {
    cl_ulong ns = 0;
    check(clGetEventProfilingInfo(event, moment, sizeof ns, &ns, nullptr));
    return ns;
  }

  cl_context context = nullptr;
  cl_command_queue queue = nullptr;

 private:
  static void check(cl_int status) {
    if (status != CL_SUCCESS) throw std::runtime_error("OpenCL error " + std::to_string(status));
  }

  void build_kernel() {
    const char* source = R"(kernel void spin(global float* result, int rounds) {
      float value = 0.5f;
      for (int round = 0; round < rounds; ++round) value = value * 0.999f + 0.25f;
      *result = value;
    })";
    cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
    check(clBuildProgram(program, 1, &device_, "", nullptr, nullptr));
    kernel_ = clCreateKernel(program, "spin", nullptr);
    clReleaseProgram(program);
    result_ = clCreateBuffer(context, CL_MEM_WRITE_ONLY, sizeof(float), nullptr, nullptr);
    check(clSetKernelArg(kernel_, 0, sizeof(cl_mem), static_cast<const void*>(&result_)));
  }

  cl_device_id device_ = nullptr;
  cl_kernel kernel_ = nullptr;
  cl_mem result_ = nullptr;
};

}  // namespace stepwatch::test
