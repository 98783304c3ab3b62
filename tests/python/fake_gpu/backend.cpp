// The fake GPU as a torch back end. An operator is computed on the CPU at once, and its cost is
// added to its stream's timeline.

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/set_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_as_complex_native.h>
#include <ATen/ops/view_as_real_native.h>
#include <ATen/ops/view_native.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/impl/alloc_cpu.h>

#include <array>
#include <atomic>

#include "timeline.hpp"

namespace fake_gpu {
namespace {

constexpr auto kKind = c10::DeviceType::PrivateUse1;
constexpr c10::DeviceIndex kDevices = 2;
constexpr int kStreams = 32;  // the default one, and a pool that is handed out in turn, as CUDA's

// Python reads and writes these in place.
struct Shared {
  double operator_s = 20e-6;
  double copy_bytes_per_s = 10e9;
  std::int64_t queue_depth = 1024;
  std::atomic<std::int64_t> launches;
  std::atomic<std::int64_t> waits;
} shared;

// Never destroyed, since autograd's threads can outlive the statics.
auto& timelines = *new std::array<std::array<Timeline, kStreams>, kDevices>;
thread_local c10::DeviceIndex current_device = 0;
thread_local std::array<c10::StreamId, kDevices> current_streams{};
// The copies with which an operator is computed on the CPU are not the program's.
thread_local bool is_computing = false;

c10::DeviceIndex index_of(c10::Device device) {
  TORCH_CHECK(device.index() < kDevices, "there is no ", device);
  return device.has_index() ? device.index() : current_device;
}

c10::Stream stream_on(c10::Device device, c10::StreamId id) {
  return c10::Stream(c10::Stream::UNSAFE, {kKind, index_of(device)}, id);
}

Timeline& timeline_of(const c10::Stream& stream) {
  return timelines.at(index_of(stream.device())).at(stream.id());
}

Timeline& current_timeline(c10::Device device) {
  return timeline_of(stream_on(device, current_streams.at(index_of(device))));
}

void launch(c10::Device device, double duration_s) {
  ++shared.launches;
  current_timeline(device).launch(duration_s, shared.queue_depth);
}

void wait_until(double time_s) {
  ++shared.waits;
  sleep_until(time_s);
}

struct Event {
  double reached_s = 0;
  static Event& of(void* handle) { return *static_cast<Event*>(handle); }
};

struct Runtime : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return kKind; }
  c10::DeviceIndex deviceCount() const noexcept override { return kDevices; }
  c10::Device getDevice() const override { return {kKind, current_device}; }
  void setDevice(c10::Device device) const override { current_device = index_of(device); }
  void uncheckedSetDevice(c10::Device device) const noexcept override {
    if (device.has_index()) current_device = device.index();
  }
  c10::Device exchangeDevice(c10::Device device) const override {
    return {kKind, std::exchange(current_device, index_of(device))};
  }
  void synchronizeDevice(c10::DeviceIndex device) const override {
    double last_s = 0;
    for (const Timeline& each : timelines.at(index_of({kKind, device}))) {
      last_s = std::max(last_s, each.reached_s());
    }
    wait_until(last_s);
  }

  c10::Stream getDefaultStream(c10::Device device) const override { return stream_on(device, 0); }
  c10::Stream getStream(c10::Device device) const override {
    return stream_on(device, current_streams.at(index_of(device)));
  }
  c10::Stream getNewStream(c10::Device device, int /*priority*/) const override {
    static std::atomic<int> given = 0;
    return stream_on(device, 1 + (given++ % (kStreams - 1)));
  }
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool /*urgent*/) const override {
    return getNewStream(device, 0);
  }
  c10::Stream exchangeStream(c10::Stream stream) const override {
    c10::StreamId& current = current_streams.at(index_of(stream.device()));
    return stream_on(stream.device(), std::exchange(current, stream.id()));
  }
  bool queryStream(const c10::Stream& stream) const override {
    const double reached_s = timeline_of(stream).reached_s();
    return reached_s <= now_s();
  }
  void synchronizeStream(const c10::Stream& stream) const override {
    wait_until(timeline_of(stream).reached_s());
  }
  // Not marked as overriding, because older versions of torch lack it.
  virtual void waitStream(const c10::Stream& waiter, const c10::Stream& source) const {
    timeline_of(waiter).hold_until(timeline_of(source).reached_s());
  }

  void record(void** event, const c10::Stream& stream, c10::DeviceIndex /*device*/,
              c10::EventFlag /*flag*/) const override {
    if (*event == nullptr) *event = new Event;
    Event::of(*event).reached_s = timeline_of(stream).reached_s();
  }
  void destroyEvent(void* event, c10::DeviceIndex /*device*/) const noexcept override {
    delete static_cast<Event*>(event);
  }
  bool queryEvent(void* event) const override {
    return event == nullptr || Event::of(event).reached_s <= now_s();
  }
  void synchronizeEvent(void* event) const override {
    if (event != nullptr) wait_until(Event::of(event).reached_s);
  }
  void block(void* event, const c10::Stream& stream) const override {
    if (event != nullptr) timeline_of(stream).hold_until(Event::of(event).reached_s);
  }
  double elapsedTime(void* start, void* end, c10::DeviceIndex /*device*/) const override {
    TORCH_CHECK(queryEvent(start) && queryEvent(end), "an event has not been reached");
    return 1000 * (Event::of(end).reached_s - Event::of(start).reached_s);
  }
};
C10_REGISTER_GUARD_IMPL(PrivateUse1, Runtime);

// It keeps no statistics.
struct Memory : c10::DeviceAllocator {
  c10::DataPtr allocate(std::size_t bytes) override {
    void* data = c10::alloc_cpu(bytes);
    return {data, data, c10::free_cpu, {kKind, current_device}};
  }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
  bool initialized() override { return true; }
  void emptyCache(c10::MempoolId_t /*pool*/) override {}
  void recordStream(const c10::DataPtr& /*data*/, c10::Stream /*stream*/) override {}
  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex /*device*/) override {
    return {};
  }
  void resetAccumulatedStats(c10::DeviceIndex /*device*/) override {}
  void resetPeakStats(c10::DeviceIndex /*device*/) override {}
} memory;

void reserve(const c10::Storage& storage, std::size_t bytes) {
  const c10::DeviceGuard guard(storage.device());
  c10::DataPtr data = memory.allocate(bytes);
  const std::size_t kept = std::min(bytes, storage.nbytes());
  if (kept > 0) memory.copy_data(data.get(), storage.data(), kept);
  storage.set_data_ptr_noswap(std::move(data));
  storage.set_nbytes(bytes);
}

struct Hooks : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex /*device*/) const override { return true; }
  c10::Allocator* getPinnedMemoryAllocator() const override { return c10::GetCPUAllocator(); }
  const at::Generator& getDefaultGenerator(c10::DeviceIndex /*device*/) const override {
    return at::detail::getDefaultCPUGenerator();
  }
  void resizePrivateUse1Bytes(const c10::Storage& storage, std::size_t bytes) const override {
    reserve(storage, bytes);
  }
};

constexpr c10::DispatchKeySet kKeys(c10::DispatchKey::PrivateUse1);

at::Tensor empty(at::IntArrayRef sizes, std::optional<at::ScalarType> dtype,
                 std::optional<at::Layout> /*layout*/, std::optional<at::Device> device,
                 std::optional<bool> /*pinned*/, std::optional<at::MemoryFormat> format) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_generic(sizes, &memory, kKeys, c10::dtype_or_default(dtype), format);
}

at::Tensor empty_strided(at::IntArrayRef sizes, at::IntArrayRef strides,
                         std::optional<at::ScalarType> dtype, std::optional<at::Layout> /*layout*/,
                         std::optional<at::Device> device, std::optional<bool> /*pinned*/) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_strided_generic(sizes, strides, &memory, kKeys,
                                           c10::dtype_or_default(dtype));
}

const at::Tensor& resize(const at::Tensor& tensor, at::IntArrayRef sizes,
                         std::optional<at::MemoryFormat> format) {
  if (tensor.sizes() != sizes) tensor.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
  if (format) tensor.unsafeGetTensorImpl()->empty_tensor_restride(*format);
  const std::size_t bytes = at::detail::computeStorageNbytes(
      sizes, tensor.strides(), tensor.itemsize(), tensor.storage_offset());
  if (bytes > tensor.storage().nbytes()) reserve(tensor.storage(), bytes);
  return tensor;
}

at::Tensor& set_storage(at::Tensor& tensor, c10::Storage storage, std::int64_t offset,
                        at::IntArrayRef sizes, at::IntArrayRef strides) {
  c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  impl.set_storage_keep_dtype(std::move(storage));
  impl.set_storage_offset(offset);
  if (strides.empty()) {
    impl.set_sizes_contiguous(sizes);
  } else {
    impl.set_sizes_and_strides(sizes, strides);
  }
  return tensor;
}

at::Tensor as_cpu(const at::Tensor& tensor) {
  if (tensor.is_cpu()) return tensor;
  return at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(),
                       at::TensorOptions(tensor.scalar_type()));
}

void charge_copy(const at::Tensor& from, const at::Tensor& to, bool non_blocking) {
  if (from.device() == to.device()) return launch(to.device(), shared.operator_s);
  const double duration_s = static_cast<double>(to.nbytes()) / shared.copy_bytes_per_s;
  const c10::Device device = from.is_cpu() ? to.device() : from.device();
  Timeline& copier = current_timeline(device);
  if (from.is_cpu() || to.is_cpu()) {
    launch(device, duration_s);
    if (!non_blocking) wait_until(copier.reached_s());
    return;
  }
  // As in CUDA, the two devices wait for each other, and the host for neither.
  Timeline& receiver = current_timeline(to.device());
  copier.hold_until(receiver.reached_s());
  launch(device, duration_s);
  receiver.hold_until(copier.reached_s());
}

at::Tensor copy(const at::Tensor& from, const at::Tensor& to, bool non_blocking) {
  if (to.numel() == 0) return to;
  const at::DisableRecordFunctionGuard unobserved;
  as_cpu(to).copy_(as_cpu(from));
  if (!is_computing) charge_copy(from, to, non_blocking);
  return to;
}

at::Tensor copy_resized(const at::Tensor& from, const at::Tensor& to) {
  return copy(from, to.is_cpu() ? to.resize_(from.sizes()) : resize(to, from.sizes(), {}), false);
}

at::Scalar read_scalar(const at::Tensor& tensor) {
  const at::DisableRecordFunctionGuard unobserved;
  if (!is_computing) wait_until(current_timeline(tensor.device()).reached_s());
  return as_cpu(tensor).item();
}

void record_stream(at::Tensor& /*tensor*/, c10::Stream /*stream*/) {}

c10::Device device_of(const c10::OperatorHandle& op, const torch::jit::Stack& stack) {
  for (const c10::IValue& each : torch::jit::last(stack, op.schema().arguments().size())) {
    if (each.isTensor() && each.toTensor().is_privateuseone()) return each.toTensor().device();
  }
  return {kKind, current_device};
}

void compute(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  struct Computing {
    bool was = std::exchange(is_computing, true);
    ~Computing() { is_computing = was; }
  };
  if (!is_computing) launch(device_of(op, *stack), shared.operator_s);
  const Computing computing;
  const at::DisableRecordFunctionGuard unobserved;
  at::native::cpu_fallback(op, stack);
}

void compute_and_wait(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::Device device = device_of(op, *stack);
  compute(op, stack);
  if (!is_computing) wait_until(current_timeline(device).reached_s());
}

// Its schema does not say that it updates the running mean and variance.
void compute_batch_norm(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  for (const std::size_t place : {3, 4}) {
    c10::IValue& statistic = torch::jit::peek(stack, place, op.schema().arguments().size());
    if (statistic.isTensor() && statistic.toTensor().defined()) {
      statistic = as_cpu(statistic.toTensor());
    }
  }
  compute(op, stack);
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<compute>());
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  c10::SetAllocator(kKind, &memory);
  at::RegisterPrivateUse1HooksInterface(new Hooks);

  library.impl("empty.memory_format", empty);
  library.impl("empty_strided", empty_strided);
  library.impl("resize_", resize);
  library.impl("set_.source_Storage_storage_offset", set_storage);
  library.impl("set_.source_Storage", at::native::set_);
  library.impl("set_.source_Tensor", at::native::set_tensor_);
  library.impl("_copy_from", copy);
  library.impl("_copy_from_and_resize", copy_resized);
  library.impl("_local_scalar_dense", read_scalar);
  library.impl("record_stream", record_stream);
  library.impl("native_batch_norm",
               torch::CppFunction::makeFromBoxedFunction<compute_batch_norm>());
  // Views, which the fallback would turn into copies.
  library.impl("as_strided", at::native::as_strided_tensorimpl);
  library.impl("view", at::native::view);
  library.impl("_reshape_alias", at::native::_reshape_alias);
  library.impl("unfold", at::native::unfold);
  library.impl("view_as_real", at::native::view_as_real);
  library.impl("view_as_complex", at::native::view_as_complex);
  // Each is one kernel on a GPU. torch's defaults would split or refuse it.
  for (const char* name : {"mm", "addmm", "bmm", "baddbmm", "convolution", "convolution_backward",
                           "native_layer_norm", "native_group_norm"}) {
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<compute>());
  }
  // The host needs their result, or its size.
  for (const char* name : {"equal", "nonzero", "masked_select", "_unique2"}) {
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<compute_and_wait>());
  }
}

}  // namespace

extern "C" {
void* shared_state() { return &shared; }
void spin(int device, double duration_s) {
  launch({kKind, static_cast<c10::DeviceIndex>(device)}, duration_s);
}
double stream_reached_s(int device, int stream) { return timelines[device][stream].reached_s(); }
double stream_busy_s(int device, int stream) { return timelines[device][stream].busy_s(); }
double all_busy_s() {
  double sum_s = 0;
  for (const auto& streams : timelines) {
    for (const Timeline& each : streams) sum_s += each.busy_s();
  }
  return sum_s;
}
}

}  // namespace fake_gpu
