#include <hookline/core/mapped_tensor.h>

#include <cstring>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <ATen/ATen.h>

#include <hookline/core/error.h>
#include <hookline/core/scope_exit.h>

namespace hookline {
namespace {

struct MappedPages {
  void* start;
  size_t bytes;
  Mapping mapping;
};

void unmap_pages(void* context) {
  const std::unique_ptr<MappedPages> pages(static_cast<MappedPages*>(context));
  munmap(pages->start, pages->bytes);
}

const MappedPages* pages_of(const at::Tensor& tensor) {
  if (!tensor.defined() || !tensor.is_cpu() || !tensor.has_storage()) return nullptr;
  // `data_ptr` throws for a tensor whose memory FSDP has freed.
  return tensor.storage().unsafeGetStorageImpl()->_mutable_data_ptr_no_checks().cast_context<MappedPages>(unmap_pages);
}

}  // namespace

at::Tensor map_bytes(int descriptor, int64_t offset, int64_t bytes, Mapping mapping) {
  const int64_t before = offset % sysconf(_SC_PAGESIZE);
  void* start =
      mmap(nullptr, before + bytes, PROT_READ | PROT_WRITE,
           mapping == Mapping::shared ? MAP_SHARED : MAP_PRIVATE | MAP_NORESERVE, descriptor, offset - before);
  if (start == MAP_FAILED)
    throw Error(concat("cannot map ", bytes, " bytes of a file: ", std::strerror(errno),
                       "; raise ulimit -v, or use a local disk"));
  return at::for_blob(static_cast<char*>(start) + before, {bytes})
      .context(new MappedPages{start, static_cast<size_t>(before + bytes), mapping}, unmap_pages)
      .options(at::kByte)
      .make_tensor();
}

at::Tensor map_file_range(const std::filesystem::path& file, int64_t offset, int64_t bytes) {
  const int descriptor = open(file.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) throw Error(concat("cannot be read: ", std::strerror(errno)));
  const ScopeExit close_file([&] { close(descriptor); });
  if (offset < 0 || offset > lseek(descriptor, 0, SEEK_END) - bytes)
    throw Error("cut short or damaged: a tensor ends after the file");
  return map_bytes(descriptor, offset, bytes, Mapping::copy_on_write);
}

bool is_mapped(const at::Tensor& tensor) { return pages_of(tensor) != nullptr; }

void drop_pages(const at::Tensor& tensor) {
  const MappedPages* pages = pages_of(tensor);
  if (pages != nullptr && (pages->mapping == Mapping::shared || tensor._version() == 0))
    madvise(pages->start, pages->bytes, MADV_DONTNEED);
}

}  // namespace hookline
