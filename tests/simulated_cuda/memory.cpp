// Device memory is one file that is mapped twice. Tensors point into a mapping that cannot be read, so the host crashes
// if it tries. The simulator goes through the other.

#include <cstring>
#include <map>
#include <mutex>
#include <sys/mman.h>
#include <unistd.h>

#include <c10/core/CPUAllocator.h>
#include <c10/core/CachingDeviceAllocator.h>

#include <hookline/tests/simulated_cuda/simulated_cuda.h>

namespace hookline::simulated {
namespace {

constexpr size_t kAddressSpace = size_t{1} << 36U;
/// As in PyTorch's allocator.
constexpr size_t kGranule = 512;
/// All bits set are a NaN in every floating-point type, so that what reads fresh memory shows.
constexpr int kPoison = 0xFF;

class DeviceMemory final : public c10::DeviceAllocator {
 public:
  /// Never destroyed, since tensors in static storage may outlive it.
  static DeviceMemory& get() {
    static auto* memory = new DeviceMemory;
    return *memory;
  }

  void* readable(const void* address) const {
    return address == nullptr ? nullptr : open_ + (static_cast<const char*>(address) - closed_);
  }

  void protect(int access) const { TORCH_CHECK(mprotect(closed_, kAddressSpace, access) == 0, "mprotect has failed"); }

  c10::DataPtr allocate(size_t wanted) override {
    const c10::Device device(at::kCUDA, current_device());
    if (wanted == 0) return {nullptr, device};
    const size_t bytes = (wanted + kGranule - 1) / kGranule * kGranule;
    const std::scoped_lock lock(mutex_);
    TORCH_CHECK_WITH(OutOfMemoryError,
                     allocated + static_cast<int64_t>(bytes) <= limit && end_ + bytes <= kAddressSpace,
                     "CUDA out of memory. Tried to allocate ", bytes, " bytes. The simulated GPU is full");
    peak = std::max(peak.load(), allocated += static_cast<int64_t>(bytes));
    std::vector<void*>& unused = unused_[bytes];
    if (unused.empty()) sizes_.emplace(unused.emplace_back(closed_ + std::exchange(end_, end_ + bytes)), bytes);
    void* block = unused.back();
    unused.pop_back();
    std::memset(readable(block), kPoison, bytes);
    return {block, block, release, device};
  }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    std::memcpy(readable(to), readable(from), bytes);
  }

  bool initialized() override { return true; }
  void emptyCache(c10::MempoolId_t /*pool*/) override {}
  void recordStream(const c10::DataPtr& /*block*/, c10::Stream /*stream*/) override {}
  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex /*device*/) override { return {}; }
  void resetAccumulatedStats(c10::DeviceIndex /*device*/) override {}
  void resetPeakStats(c10::DeviceIndex /*device*/) override {}

  std::atomic<int64_t> allocated = 0;
  std::atomic<int64_t> peak = 0;
  std::atomic<int64_t> limit = INT64_MAX;

 private:
  DeviceMemory() {
    const int file = memfd_create("simulated_cuda", MFD_CLOEXEC);
    TORCH_CHECK(file >= 0 && ftruncate(file, kAddressSpace) == 0, "the simulated GPU gets no memory");
    for (const auto& [mapping, access] : {std::pair{&closed_, PROT_NONE}, {&open_, PROT_READ | PROT_WRITE}}) {
      *mapping = static_cast<char*>(mmap(nullptr, kAddressSpace, access, MAP_SHARED | MAP_NORESERVE, file, 0));
      TORCH_CHECK(*mapping != MAP_FAILED, "the simulated GPU gets no addresses");
      madvise(*mapping, kAddressSpace, MADV_DONTDUMP);
    }
    close(file);
    if (const char* megabytes = std::getenv("SIMULATED_CUDA_MEMORY_MB"))
      limit = std::llround(std::stod(megabytes) * 1e6);
  }

  static void release(void* block) {
    DeviceMemory& memory = get();
    const std::scoped_lock lock(memory.mutex_);
    const size_t bytes = memory.sizes_.at(block);
    memory.allocated -= static_cast<int64_t>(bytes);
    memory.unused_[bytes].push_back(block);
  }

  char* closed_ = nullptr;
  char* open_ = nullptr;
  std::mutex mutex_;
  size_t end_ = 0;
  std::map<void*, size_t> sizes_;
  std::map<size_t, std::vector<void*>> unused_;
};

/// Ordinary memory, of which it keeps a list.
class PinnedMemory final : public c10::Allocator {
 public:
  static PinnedMemory& get() {
    static auto* memory = new PinnedMemory;
    return *memory;
  }

  c10::DataPtr allocate(size_t bytes) override {
    c10::DataPtr block = c10::GetDefaultCPUAllocator()->allocate(std::max<size_t>(bytes, 1));
    void* address = block.get();
    const std::scoped_lock lock(mutex_);
    blocks_.emplace(address, std::move(block));
    return {address, address, release, at::kCPU};
  }

  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }

  bool has(const void* address) {
    const std::scoped_lock lock(mutex_);
    return blocks_.contains(address);
  }

 private:
  static void release(void* address) {
    const std::scoped_lock lock(get().mutex_);
    get().blocks_.erase(address);
  }

  std::mutex mutex_;
  std::map<const void*, c10::DataPtr> blocks_;
};

at::Tensor tensor_on(c10::Storage storage, c10::DispatchKey key, const at::Tensor& like) {
  auto impl = c10::make_intrusive<c10::TensorImpl>(std::move(storage), c10::DispatchKeySet(key), like.dtype());
  impl->set_sizes_and_strides(like.sizes(), like.strides(), like.storage_offset());
  return at::Tensor(std::move(impl));
}

}  // namespace

void limit_memory(int64_t bytes) { DeviceMemory::get().limit = bytes; }
int64_t allocated_memory() { return DeviceMemory::get().allocated; }
int64_t take_peak_memory() { return DeviceMemory::get().peak.exchange(allocated_memory()); }

c10::Allocator* device_allocator() { return &DeviceMemory::get(); }
c10::Allocator* pinned_allocator() { return &PinnedMemory::get(); }
bool is_pinned(const void* address) { return PinnedMemory::get().has(address); }

at::Tensor host_alias(const at::Tensor& tensor) {
  if (!tensor.defined() || !tensor.is_cuda()) return tensor;
  c10::DataPtr data(DeviceMemory::get().readable(tensor.storage().data()), at::kCPU);
  return tensor_on({c10::Storage::use_byte_size_t(), tensor.storage().nbytes(), std::move(data), c10::GetCPUAllocator(),
                    /*resizable=*/true},
                   c10::DispatchKey::CPU, tensor);
}

at::Tensor device_copy(const at::Tensor& tensor) {
  if (!tensor.defined()) return tensor;
  const size_t bytes = tensor.storage().nbytes();
  c10::Storage storage(c10::Storage::use_byte_size_t(), bytes, device_allocator(), /*resizable=*/true);
  if (bytes > 0) std::memcpy(DeviceMemory::get().readable(storage.data()), tensor.storage().data(), bytes);
  return tensor_on(std::move(storage), c10::DispatchKey::CUDA, tensor);
}

void with_device_memory(const std::function<void()>& kernel) {
  DeviceMemory::get().protect(PROT_READ | PROT_WRITE);
  kernel();
  DeviceMemory::get().protect(PROT_NONE);
}

}  // namespace hookline::simulated
