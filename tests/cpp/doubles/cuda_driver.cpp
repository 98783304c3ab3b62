// A test double of libcuda.so.1, compiled against the real cuda.h so that its symbols and their
// signatures are the real ones. It enforces the documented rules on readiness, capture, contexts
// and resets. With OLD_DRIVER it lacks what came after CUDA 11.
#include "cuda_driver.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
struct CUstream_st {
  CUcontext context = nullptr;
  unsigned long long life = 0;
  bool blocking = true;
  bool destroyed = false;
  double queued_ms = 0;
  int records = 0;
  int reached = 0;
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::thread::id capturer;
  double captured_ms = 0;
};

struct CUctx_st {
  unsigned long long life = 0;  // 0 while it is not active
  bool faulted = false;
  CUstream_st legacy;
  cuuint64_t pool_peak = 0;
};

struct CUevent_st {
  CUcontext context = nullptr;
  unsigned long long life = 0;
  CUstream stream = nullptr;
  int number = 0;
  double time_ms = 0;
};

struct CUgraph_st {
  double milliseconds = 0;
};

namespace {

struct Driver {
  std::recursive_mutex mutex;
  pid_t started_by = 0;
  bool waits_allowed = false;
  bool exiting = false;
  unsigned long long lives = 0;
  std::array<CUctx_st, 2> contexts;
  std::deque<CUstream_st> streams;
  std::deque<CUevent_st> events;
  std::deque<CUgraph_st> graphs;
  std::string broken;
  void (*on_each_call)() = nullptr;
};

Driver& driver() {
  static auto* const instance = new Driver;
  return *instance;
}

struct ThreadContext {
  std::array<CUcontext, 8> stack{};
  std::size_t depth = 0;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
};
thread_local ThreadContext own;

CUcontext current() { return own.stack.at(own.depth); }

CUresult broken(const char* rule, CUresult result = CUDA_ERROR_UNKNOWN) {
  driver().broken.append(rule).append("\n");
  return result;
}

template <class Body>
CUresult call(Body body) {
  const std::scoped_lock lock(driver().mutex);
  if (driver().exiting) {
    static_cast<void>(std::fputs("the driver was called after main returned\n", stderr));
    std::_Exit(70);
  }
  if (driver().on_each_call != nullptr) driver().on_each_call();
  return driver().started_by == getpid() ? body() : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult context_state(CUcontext context) {
  if (context == nullptr)
    return broken("a call needed a current context", CUDA_ERROR_INVALID_CONTEXT);
  if (context->life == 0) return CUDA_ERROR_CONTEXT_IS_DESTROYED;
  return context->faulted ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}

template <class Body>
CUresult call_in_context(Body body) {
  return call([&] {
    const CUresult state = context_state(current());
    return state == CUDA_SUCCESS ? body() : state;
  });
}

bool is_default(CUstream stream) { return reinterpret_cast<std::uintptr_t>(stream) <= 2; }

CUstream_st& stream_of(CUstream handle) {
  if (is_default(handle)) return current()->legacy;
  if (handle->destroyed || handle->life != handle->context->life) broken("a dead stream was used");
  return *handle;
}

bool is_capturing(const CUstream_st& stream) {
  return stream.capture != CU_STREAM_CAPTURE_STATUS_NONE;
}

// The driver does not list its "potentially unsafe" calls, so every event call counts as one.
CUresult unsafe_call() {
  for (CUstream_st& stream : driver().streams) {
    if (!is_capturing(stream) || own.mode == CU_STREAM_CAPTURE_MODE_RELAXED) continue;
    const bool global = stream.capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                        own.mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
    if (stream.capturer != std::this_thread::get_id() && !global) continue;
    stream.capture = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    return broken("an unsafe call was made during a capture",
                  CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  }
  return CUDA_SUCCESS;
}

bool legacy_would_join_a_capture(CUstream handle) {
  return is_default(handle) && std::ranges::any_of(driver().streams, [](const CUstream_st& stream) {
           return stream.blocking && is_capturing(stream) && stream.context == current();
         });
}

CUresult event_state(CUevent event) {
  if (event->life != event->context->life) return broken("an event was used after a reset");
  if (const CUresult unsafe = unsafe_call(); unsafe != CUDA_SUCCESS) return unsafe;
  const bool pending = event->stream != nullptr && event->number > event->stream->reached;
  return pending ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult elapsed(float* milliseconds, CUevent start, CUevent end) {
  return call_in_context([&] {
    if (start->stream == nullptr || end->stream == nullptr || start->context != end->context) {
      return broken("a time was asked of unrecorded or unrelated events",
                    CUDA_ERROR_INVALID_HANDLE);
    }
    for (CUevent event : {start, end}) {
      if (const CUresult state = event_state(event); state != CUDA_SUCCESS) return state;
    }
    *milliseconds = static_cast<float>(end->time_ms - start->time_ms);
    return CUDA_SUCCESS;
  });
}

template <class Value>
CUresult give(Value* place, Value value) {
  *place = value;
  return CUDA_SUCCESS;
}

}  // namespace

extern "C" {

void double_launch(CUstream stream, double milliseconds) {
  const std::scoped_lock lock(driver().mutex);
  CUstream_st& target = stream_of(stream);
  (is_capturing(target) ? target.captured_ms : target.queued_ms) += milliseconds;
}

void double_finish_work() {
  const std::scoped_lock lock(driver().mutex);
  for (CUstream_st& stream : driver().streams) stream.reached = stream.records;
  for (CUctx_st& context : driver().contexts) context.legacy.reached = context.legacy.records;
}

void double_allow_event_waits() { driver().waits_allowed = true; }
void double_fault() { current()->faulted = true; }
void double_use_pool(unsigned long long bytes) { current()->pool_peak = bytes; }
void double_on_each_call(void (*hook)()) { driver().on_each_call = hook; }

int double_events_created() { return static_cast<int>(driver().events.size()); }
const char* double_broken_rules() { return driver().broken.c_str(); }

CUresult cuInit(unsigned /*flags*/) {
  if (driver().started_by == 0) {
    driver().started_by = getpid();
    // As the real one's teardown does, this runs before the destructors of older static objects.
    if (std::atexit([] { driver().exiting = true; }) != 0) return CUDA_ERROR_UNKNOWN;
  }
  return call([] { return CUDA_SUCCESS; });
}

CUresult cuGetErrorName(CUresult result, const char** name) {
  return give(name, result == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS"
                                                         : "CUDA_ERROR_OTHER");
}

CUresult cuDeviceGetCount(int* count) {
  return call([&] { return give(count, 2); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return call([&] { return give(device, ordinal); });
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return call([&] {
    const std::string text = device == 0 ? "Tesla T4" : "NVIDIA L4";
    name[text.copy(name, size - 1)] = '\0';
    return CUDA_SUCCESS;
  });
}

// The header maps this name to a later version.
#undef cuDeviceGetUuid
extern "C" CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  return call([&] {
    for (int at = 0; at < 16; ++at) uuid->bytes[at] = static_cast<char>((device * 0xA0) + at);
    return CUDA_SUCCESS;
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  return attribute == CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE ? give(value, 50'000'000)
                                                        : broken("an unknown attribute");
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return call([&] {
    CUctx_st& primary = driver().contexts.at(device);
    if (primary.life == 0) primary.life = ++driver().lives;
    primary.legacy.context = &primary;
    return give(context, &primary);
  });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* /*flags*/, int* active) {
  return call([&] { return give(active, driver().contexts.at(device).life == 0 ? 0 : 1); });
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  return call([&] { return give(&driver().contexts.at(device), {}); });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return call([&] { return give(context, current()); });
}

CUresult cuCtxSetCurrent(CUcontext context) { return give(&own.stack.at(own.depth), context); }
CUresult cuCtxPushCurrent(CUcontext context) { return give(&own.stack.at(++own.depth), context); }
CUresult cuCtxPopCurrent(CUcontext* context) { return give(context, own.stack.at(own.depth--)); }

CUresult cuCtxGetDevice(CUdevice* device) {
  return call_in_context(
      [&] { return give(device, static_cast<int>(current() - driver().contexts.data())); });
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return call_in_context([&] {
    CUstream_st& made = driver().streams.emplace_back();
    made.context = current();
    made.life = current()->life;
    made.blocking = flags != CU_STREAM_NON_BLOCKING;
    return give(stream, &made);
  });
}

CUresult cuStreamDestroy(CUstream stream) { return give(&stream->destroyed, true); }

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return call([&] { return give(context, stream_of(stream).context); });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return call([&] {
    stream->capture_mode = mode;
    stream->capturer = std::this_thread::get_id();
    return give(&stream->capture, CU_STREAM_CAPTURE_STATUS_ACTIVE);
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return call([&] {
    if (std::exchange(stream->capture, CU_STREAM_CAPTURE_STATUS_NONE) !=
        CU_STREAM_CAPTURE_STATUS_ACTIVE) {
      return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    }
    driver().graphs.push_back({std::exchange(stream->captured_ms, 0)});
    return give(graph, &driver().graphs.back());
  });
}

// The double has no step between a graph and its executable form.
CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  double_launch(stream, reinterpret_cast<CUgraph>(graph)->milliseconds);
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return call_in_context([&] {
    if (legacy_would_join_a_capture(stream)) return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    return give(status, stream_of(stream).capture);
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return call([&] { return give(mode, std::exchange(own.mode, *mode)); });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return call_in_context([&] {
    if ((flags & CU_EVENT_DISABLE_TIMING) != 0) return broken("an event without timing");
    if (const CUresult unsafe = unsafe_call(); unsafe != CUDA_SUCCESS) return unsafe;
    driver().events.push_back({.context = current(), .life = current()->life});
    return give(event, &driver().events.back());
  });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return call_in_context([&] {
    CUstream_st& target = stream_of(stream);
    if (event->life != event->context->life) return broken("an event was used after a reset");
    if (event->context != target.context) return broken("an event met a stream of another context");
    if (is_capturing(target) || legacy_would_join_a_capture(stream))
      return broken("a timing event was captured");
    event->stream = &target;
    event->number = ++target.records;
    return give(&event->time_ms, target.queued_ms);
  });
}

CUresult cuEventQuery(CUevent event) {
  return call(
      [&] { return event->context->faulted ? CUDA_ERROR_ILLEGAL_ADDRESS : event_state(event); });
}

CUresult cuEventSynchronize(CUevent event) {
  return call([&] {
    if (!driver().waits_allowed) return broken("the host waited for an event");
    if (event_state(event) == CUDA_ERROR_NOT_READY) event->stream->reached = event->number;
    return event_state(event);
  });
}

CUresult cuStreamSynchronize(CUstream /*stream*/) { return broken("the host waited for a stream"); }
CUresult cuCtxSynchronize() { return broken("the host waited for a device"); }

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t bytes) {
  return call_in_context([&] { return give<CUdeviceptr>(address, bytes); });
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char /*value*/, std::size_t bytes,
                         CUstream stream) {
  return call_in_context([&] {
    double_launch(stream, static_cast<double>(bytes) / 1e6);
    return address == bytes ? CUDA_SUCCESS : broken("a fill of memory that was not allocated");
  });
}

CUresult cuDeviceGetMemPool(CUmemoryPool* pool, CUdevice device) {
  return call([&] {
    return give(pool, reinterpret_cast<CUmemoryPool>(&driver().contexts.at(device).pool_peak));
  });
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  if (attribute != CU_MEMPOOL_ATTR_USED_MEM_HIGH) return broken("an unknown pool attribute");
  return give(static_cast<cuuint64_t*>(value), *reinterpret_cast<cuuint64_t*>(pool));
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  if (attribute != CU_MEMPOOL_ATTR_USED_MEM_HIGH || *static_cast<cuuint64_t*>(value) != 0) {
    return broken("a peak can only be set to zero");
  }
  return give<cuuint64_t>(reinterpret_cast<cuuint64_t*>(pool), 0);
}

#ifndef OLD_DRIVER
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return elapsed(milliseconds, start, end);
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  return call([&] {
    return context->life != 0 ? give(id, context->life) : CUDA_ERROR_CONTEXT_IS_DESTROYED;
  });
}

// The versions that take one argument more.
CUresult cuCtxGetDevice_v2(CUdevice* /*device*/, CUcontext /*context*/) {
  return broken("cuCtxGetDevice_v2");
}
CUresult cuStreamGetCtx_v2(CUstream /*stream*/, CUcontext* /*context*/, CUgreenCtx* /*green*/) {
  return broken("cuStreamGetCtx_v2");
}
#endif

// The oldest versions, which a lookup by the bare name finds.
#undef cuEventElapsedTime
#undef cuCtxPushCurrent
#undef cuCtxPopCurrent
#undef cuMemAlloc
// NOLINTBEGIN(misc-use-internal-linkage): found by name
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return elapsed(milliseconds, start, end);
}
CUresult cuCtxPushCurrent(CUcontext /*context*/) { return broken("the first cuCtxPushCurrent"); }
CUresult cuCtxPopCurrent(CUcontext* /*context*/) { return broken("the first cuCtxPopCurrent"); }
CUresult cuMemAlloc(unsigned* /*address*/, unsigned /*bytes*/) {
  return broken("the 32-bit cuMemAlloc");
}
// NOLINTEND(misc-use-internal-linkage)
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
