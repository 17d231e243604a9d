#include <hookline/runner/heap.h>

#include <malloc.h>

#include <c10/core/CPUAllocator.h>
#include <c10/core/alignment.h>

namespace hookline {
namespace {

/// LibTorch's allocator calls posix_memalign, which in glibc cannot reuse a freed block of exactly the size it wants.
/// So a heap that keeps its memory would grow to twice what is in use. This one aligns blocks of malloc's itself.
class [[maybe_unused]] ReusingAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    if (bytes == 0) return {nullptr, nullptr, release, c10::kCPU};
    auto* block = bytes < PTRDIFF_MAX ? static_cast<uint8_t*>(std::malloc(bytes + c10::gAlignment)) : nullptr;
    TORCH_CHECK_WITH(OutOfMemoryError, block != nullptr, "out of memory: cannot allocate ", bytes, " bytes");
    const size_t offset = c10::gAlignment - reinterpret_cast<uintptr_t>(block) % c10::gAlignment;
    block[offset - 1] = static_cast<uint8_t>(offset);
    return {block + offset, block + offset, release, c10::kCPU};
  }

  c10::DeleterFnPtr raw_deleter() const override { return release; }
  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }

 private:
  static void release(void* data) {
    auto* start = static_cast<uint8_t*>(data);
    if (start != nullptr) std::free(start - start[-1]);
  }
};

}  // namespace

void keep_freed_memory() {
  // By default glibc unmaps each large block when it is freed, and the next step faults every page in again.
#if defined(__GLIBC__) && !defined(HOOKLINE_SANITIZE)  // The padding for alignment would hide overruns from ASan.
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
  static auto* const allocator = new ReusingAllocator;  // Tensors may outlive every static.
  c10::SetCPUAllocator(allocator);
#endif
}

void release_freed_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace hookline
