#include <hookline/core/mapped_tensor.h>

#include <cstring>
#include <sys/mman.h>
#include <unistd.h>

#include <ATen/ATen.h>

#include <hookline/core/error.h>
#include <hookline/core/text.h>

namespace hookline {
namespace {

struct MappedPages {
  void* start;
  size_t bytes;
  /// Null if the mapping is shared, and this tensor's alone.
  std::shared_ptr<const void> owner;
};

void unmap_pages(void* context) {
  const std::unique_ptr<MappedPages> pages(static_cast<MappedPages*>(context));
  pages->owner ? madvise(pages->start, pages->bytes, MADV_DONTNEED) : munmap(pages->start, pages->bytes);
}

at::Tensor tensor_on(MappedPages pages, void* data, int64_t bytes) {
  return at::for_blob(data, {bytes})
      .context(new MappedPages(std::move(pages)), unmap_pages)
      .options(at::kByte)
      .make_tensor();
}

const MappedPages* pages_of(const at::Tensor& tensor) {
  if (!tensor.defined() || !tensor.is_cpu() || !tensor.has_storage()) return nullptr;
  // `data_ptr` throws for a tensor whose memory FSDP has freed.
  return tensor.storage().unsafeGetStorageImpl()->_mutable_data_ptr_no_checks().cast_context<MappedPages>(unmap_pages);
}

}  // namespace

at::Tensor map_shared(int descriptor, int64_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (start == MAP_FAILED)
    throw Error(concat("cannot map ", bytes, " bytes of a file: ", std::strerror(errno),
                       "; raise ulimit -v, or use a local disk"));
  return tensor_on({start, static_cast<size_t>(bytes), nullptr}, start, bytes);
}

at::Tensor view_mapping(char* data, int64_t bytes, std::shared_ptr<const void> owner) {
  // The pages at its ends are also its neighbours', who may have written to them.
  const int64_t page = sysconf(_SC_PAGESIZE);
  const auto before = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(data) % page);
  const auto inner = static_cast<size_t>(std::max<int64_t>(bytes - before, 0) / page * page);
  return tensor_on({data + before, inner, std::move(owner)}, data, bytes);
}

std::shared_ptr<const void> owner_of_mapping(const at::Tensor& tensor) {
  const MappedPages* pages = pages_of(tensor);
  return pages != nullptr ? pages->owner : nullptr;
}

bool is_mapped(const at::Tensor& tensor) { return pages_of(tensor) != nullptr; }

void drop_pages(const at::Tensor& tensor) {
  const MappedPages* pages = pages_of(tensor);
  if (pages != nullptr && (!pages->owner || tensor._version() == 0)) madvise(pages->start, pages->bytes, MADV_DONTNEED);
}

}  // namespace hookline
