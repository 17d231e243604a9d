#include <hookline/formats/mapped_file.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <mutex>
#include <sys/mman.h>
#include <unistd.h>

#include <hookline/core/error.h>
#include <hookline/core/text.h>

namespace hookline {
namespace {

/// Fixed, since a signal handler can take no lock.
std::array<std::atomic<MappedFile*>, 1024> mapped_files{};
struct sigaction earlier_bus_action = {};

void on_bus_error(int number, siginfo_t* fault, void* /*context*/) {
  for (const std::atomic<MappedFile*>& slot : mapped_files) {
    MappedFile* file = slot.load();
    if (file != nullptr && fault->si_code > 0 && file->recover(static_cast<char*>(fault->si_addr))) return;
  }
  sigaction(number, &earlier_bus_action, nullptr);
  raise(number);
}

/// The handler is ours only while some file is mapped.
void count_mapped_files(int change) {
  static std::mutex mutex;
  static int count = 0;
  const std::scoped_lock lock(mutex);
  struct sigaction action = {};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  if (count == 0) sigaction(SIGBUS, &action, &earlier_bus_action);
  count += change;
  if (count == 0) sigaction(SIGBUS, &earlier_bus_action, nullptr);
}

bool exchange_slot(MappedFile* from, MappedFile* to) {
  return std::ranges::any_of(mapped_files, [&](std::atomic<MappedFile*>& slot) {
    MappedFile* expected = from;
    return slot.compare_exchange_strong(expected, to);
  });
}

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& file, bool is_writable)
    : descriptor_(open(file.c_str(), O_RDONLY | O_CLOEXEC)),
      protection_(is_writable ? PROT_READ | PROT_WRITE : PROT_READ) {
  if (descriptor_ < 0) throw Error(concat("cannot be read: ", std::strerror(errno), "; check the path"));
  fstat(descriptor_, &opened_);
  void* data = mmap(nullptr, size(), protection_, MAP_PRIVATE | MAP_NORESERVE, descriptor_, 0);
  if (data == MAP_FAILED) {
    const int problem = errno;
    close(descriptor_);
    throw Error(concat("cannot be mapped into memory: ", std::strerror(problem),
                       problem == ENOMEM ? "; raise ulimit -v" : "; copy it to a local disk"));
  }
  data_ = static_cast<char*>(data);
  if (!exchange_slot(nullptr, this)) {
    munmap(data_, size());
    close(descriptor_);
    throw Error(concat("more than the limit of ", mapped_files.size(), " large files are open; join some of them"));
  }
  count_mapped_files(1);
}

MappedFile::~MappedFile() {
  exchange_slot(this, nullptr);
  count_mapped_files(-1);
  munmap(data_, size());
  close(descriptor_);
}

bool MappedFile::is_intact() const {
  struct stat now = {};
  return !has_failed_ && fstat(descriptor_, &now) == 0 && now.st_size == opened_.st_size &&
         now.st_mtim.tv_sec == opened_.st_mtim.tv_sec && now.st_mtim.tv_nsec == opened_.st_mtim.tv_nsec;
}

bool MappedFile::recover(char* address) {
  if (address < data_ || address >= data_ + size()) return false;
  has_failed_ = true;
  return mmap(data_, size(), protection_, MAP_PRIVATE | MAP_NORESERVE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
}

}  // namespace hookline
