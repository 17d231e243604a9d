#include <hookline/runner/checkpoint/folder_lock.h>

#include <cerrno>
#include <cstring>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <hookline/core/error.h>
#include <hookline/core/log.h>
#include <hookline/formats/atomic_file.h>

namespace hookline {

FolderLock::FolderLock(const std::filesystem::path& folder) {
  const auto unwritable = [&](const std::string& reason) {
    return Error(concat(folder.string(), ": cannot be written: ", reason, "; choose another folder"));
  };
  std::error_code problem;
  std::filesystem::create_directories(folder, problem);
  if (problem) throw unwritable(problem.message());
  if (access(folder.c_str(), W_OK | X_OK) != 0) throw unwritable(std::strerror(errno));
  descriptor_ = open((folder / ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor_ < 0) throw unwritable(std::strerror(errno));

  if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0) {
    remove_partial_files(folder);
  } else if (errno == EWOULDBLOCK) {
    close(descriptor_);
    throw Error(concat(folder.string(), ": is in use by another run; stop that one, or choose another --work-dir"));
  } else {
    log_warning(folder.string(), ": this file system has no locks, so nothing keeps a second run out");
  }
}

FolderLock::~FolderLock() {
  flock(descriptor_, LOCK_UN);  // A forked child may still have the descriptor.
  close(descriptor_);
}

}  // namespace hookline
