#include <hookline/formats/atomic_file.h>

#include <cerrno>
#include <cstring>
#include <fcntl.h>
#include <unistd.h>
#include <utility>

#include <hookline/core/error.h>
#include <hookline/core/text.h>

namespace hookline {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPartial = ".hookline-partial";

fs::path temporary_for(const fs::path& file) {
  return file.parent_path() / concat('.', file.filename().string(), '.', getpid(), kPartial);
}

/// Makes a rename last through a power cut. Some file systems cannot, which is no reason to fail.
void sync_folder_of(const fs::path& file) {
  const int folder = open(file.has_parent_path() ? file.parent_path().c_str() : ".", O_RDONLY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

}  // namespace

AtomicFile::AtomicFile(fs::path file)
    : file_(std::move(file)),
      temporary_(temporary_for(file_)),
      descriptor_(open(temporary_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0666)) {
  if (descriptor_ < 0) fail(errno);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  unlink(temporary_.c_str());
}

void AtomicFile::fail(int error) const {
  const bool is_full = error == ENOSPC || error == EDQUOT || error == EFBIG;
  throw Error(concat(file_.string(), ": cannot be written: ", std::strerror(error), "; ",
                     is_full ? "free some space or choose another folder" : "choose a folder that can be written",
                     ". Earlier files are untouched"));
}

void AtomicFile::write(const void* bytes, size_t count) noexcept {
  for (size_t done = 0; done < count && first_error_ == 0;) {
    const ssize_t written = ::write(descriptor_, static_cast<const char*>(bytes) + done, count - done);
    if (written >= 0) {
      done += written;
    } else if (errno != EINTR) {
      first_error_ = errno;
    }
  }
}

void AtomicFile::commit() {
  if (first_error_ != 0) fail(first_error_);
  if (fsync(descriptor_) != 0 && errno != EINVAL) fail(errno);
  if (close(std::exchange(descriptor_, -1)) != 0 || rename(temporary_.c_str(), file_.c_str()) != 0) fail(errno);
  sync_folder_of(file_);
}

bool replace_symlink(const fs::path& link, const fs::path& target) {
  const fs::path temporary = temporary_for(link);
  const bool replaced = symlink(target.c_str(), temporary.c_str()) == 0 && rename(temporary.c_str(), link.c_str()) == 0;
  if (replaced) {
    sync_folder_of(link);
  } else {
    unlink(temporary.c_str());
  }
  return replaced;
}

void remove_partial_files(const fs::path& folder) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.path().string().ends_with(kPartial)) fs::remove(entry.path(), ignored);
  }
}

}  // namespace hookline
