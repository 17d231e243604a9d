// Devices, streams and events. All work is done at once, but the host is only told so when it waits: a clock counts the
// operators, an event is a reading of it, and a copy to the host arrives when the host has waited that far.

#include <deque>
#include <iostream>
#include <mutex>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <c10/util/Backtrace.h>

#include <hookline/tests/simulated_cuda/simulated_cuda.h>

namespace hookline::simulated {
namespace {

struct Timeline {
  static Timeline& get() {
    static auto* timeline = new Timeline;
    return *timeline;
  }

  void wait_until(int64_t time, const std::string& cause) {
    const std::scoped_lock lock(mutex);
    if (time <= waited_until) return;
    waited_until = time;
    ++(time > counting_since ? counts.waits : counts.waits_for_earlier_work);
    if (time > counting_since && std::getenv("SIMULATED_CUDA_TRACE") != nullptr)
      std::cerr << "The host waits for " << cause << '\n' << c10::get_backtrace() << '\n';
    for (; !deliveries.empty() && deliveries.front().first <= time; deliveries.pop_front()) deliveries.front().second();
  }

  std::mutex mutex;
  std::atomic<int64_t> now = 0;
  std::atomic<int64_t> waited_until = 0;
  int64_t counting_since = 0;
  Counts counts;
  std::deque<std::pair<int64_t, std::function<void()>>> deliveries;
};

thread_local c10::DeviceIndex device_of_thread = 0;
thread_local c10::StreamId stream_of_thread = 0;

class Guard final : public c10::impl::DeviceGuardImplInterface {
 public:
  c10::DeviceType type() const override { return at::kCUDA; }
  c10::DeviceIndex deviceCount() const noexcept override { return static_cast<c10::DeviceIndex>(device_count()); }
  c10::Device getDevice() const override { return {at::kCUDA, device_of_thread}; }
  void uncheckedSetDevice(c10::Device device) const noexcept override { device_of_thread = device.index(); }

  void setDevice(c10::Device device) const override {
    TORCH_CHECK(device.index() < device_count(), "CUDA error: invalid device ordinal");
    if (device.has_index()) uncheckedSetDevice(device);
  }

  c10::Device exchangeDevice(c10::Device device) const override {
    const c10::Device before = getDevice();
    setDevice(device);
    return before;
  }

  c10::Stream getStream(c10::Device device) const override { return stream(device, stream_of_thread); }
  c10::Stream getDefaultStream(c10::Device device) const override { return stream(device, 0); }
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool /*is_urgent*/) const override {
    return stream(device, 1);
  }
  c10::Stream exchangeStream(c10::Stream next) const override {
    return stream(next.device(), std::exchange(stream_of_thread, next.id()));
  }
  void synchronizeStream(const c10::Stream& /*stream*/) const override { wait_for_device("a stream"); }
  void synchronizeDevice(c10::DeviceIndex /*device*/) const override { wait_for_device("the device"); }

  void record(void** event, const c10::Stream& /*stream*/, c10::DeviceIndex /*device*/,
              c10::EventFlag /*flag*/) const override {
    if (*event == nullptr) *event = new int64_t;
    time_of(*event) = Timeline::get().now;
  }
  void destroyEvent(void* event, c10::DeviceIndex /*device*/) const noexcept override {
    delete static_cast<int64_t*>(event);
  }
  void block(void* /*event*/, const c10::Stream& /*stream*/) const override {}
  bool queryEvent(void* event) const override {
    return event == nullptr || time_of(event) <= Timeline::get().waited_until;
  }
  void synchronizeEvent(void* event) const override {
    if (event != nullptr) Timeline::get().wait_until(time_of(event), "an event");
  }

 private:
  static int64_t& time_of(void* event) { return *static_cast<int64_t*>(event); }
  c10::Stream stream(c10::Device device, c10::StreamId id) const {
    return c10::Stream(c10::Stream::UNSAFE, device.has_index() ? device : getDevice(), id);
  }
};

C10_REGISTER_GUARD_IMPL(CUDA, Guard);

}  // namespace

int device_count() {
  const char* count = std::getenv("SIMULATED_CUDA_DEVICES");
  return count != nullptr ? std::stoi(count) : 8;
}

c10::DeviceIndex current_device() { return device_of_thread; }

at::Generator& device_generator() {
  static auto* generator = new at::Generator(at::detail::createCPUGenerator());
  return *generator;
}

Counts take_counts() {
  Timeline& timeline = Timeline::get();
  const std::scoped_lock lock(timeline.mutex);
  timeline.counts.operators = timeline.now - std::exchange(timeline.counting_since, timeline.now);
  return std::exchange(timeline.counts, {});
}

void count_operators(int64_t count) { Timeline::get().now += count; }

void count_copy(bool is_upload) {
  const std::scoped_lock lock(Timeline::get().mutex);
  Counts& counts = Timeline::get().counts;
  ++(is_upload ? counts.uploads : counts.downloads);
  if (is_upload && stream_of_thread != 0) ++counts.uploads_on_other_streams;
}

void deliver_later(std::function<void()> deliver) {
  const std::scoped_lock lock(Timeline::get().mutex);
  Timeline::get().deliveries.emplace_back(Timeline::get().now, std::move(deliver));
}

void wait_for_device(const std::string& cause) { Timeline::get().wait_until(Timeline::get().now, cause); }

}  // namespace hookline::simulated

namespace at {

/// How LibTorch asks about CUDA. The registry knows it by this name.
struct CUDAHooks final : CUDAHooksInterface {
  explicit CUDAHooks(CUDAHooksArgs /*arguments*/) {}

  void init() const override { c10::SetAllocator(kCUDA, hookline::simulated::device_allocator()); }
  bool isBuilt() const override { return true; }
  bool hasCUDA() const override { return deviceCount() > 0; }
  bool isAvailable() const override { return hasCUDA(); }
  bool hasPrimaryContext(DeviceIndex /*device*/) const override { return true; }
  int getNumGPUs() const override { return hookline::simulated::device_count(); }
  DeviceIndex deviceCount() const override { return static_cast<DeviceIndex>(getNumGPUs()); }
  DeviceIndex getCurrentDevice() const override { return hookline::simulated::current_device(); }
  const Generator& getDefaultGenerator(DeviceIndex /*device*/) const override {
    return hookline::simulated::device_generator();
  }
  Allocator* getPinnedMemoryAllocator() const override { return hookline::simulated::pinned_allocator(); }
  bool isPinnedPtr(const void* address) const override { return hookline::simulated::is_pinned(address); }
};

REGISTER_CUDA_HOOKS(CUDAHooks)

}  // namespace at
