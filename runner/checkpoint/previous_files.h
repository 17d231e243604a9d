#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include <hookline/core/value.h>

namespace hookline {

/// Those that runs have made in this folder, the newest first.
std::vector<std::filesystem::path> previous_folders(const std::filesystem::path& folder);
/// The file, or if it is gone, the newest of its name in one of those. So a command that starts from it goes
/// on working. latest.pth means the folder's current run, and is not looked for.
std::filesystem::path find_moved(const std::filesystem::path& file);
/// Whether one of those has this very file too.
bool is_kept_as_previous(const std::filesystem::path& file);

/// Moves what other runs have left into a folder beside it, "previous_<timestamp>", and says so.
/// Not part of the public API.
class PreviousFiles {
 public:
  explicit PreviousFiles(const std::string& timestamp) : folder_name_("previous_" + timestamp) {}

  /// Moves the checkpoints and exports that do not belong to this ancestry. Those that the run has read, its `sources`,
  /// also stay where they are, so that its command goes on working.
  void clear(const std::filesystem::path& folder, const Dict& ancestry,
             const std::vector<std::filesystem::path>& sources);
  /// Makes way for one file.
  void claim(const std::filesystem::path& file);
  /// The next `claim` keeps even this run's file.
  void release(const std::filesystem::path& file);
  /// Where `clear` has put a copy of a source, or else the source itself.
  std::filesystem::path lasting_path(const std::filesystem::path& source) const;

 private:
  std::filesystem::path set_aside(const std::filesystem::path& file, bool leaves_a_copy);

  std::string folder_name_;
  std::set<std::filesystem::path> claimed_;
  /// Each source, and its copy.
  std::vector<std::pair<std::filesystem::path, std::filesystem::path>> copies_;
};

}  // namespace hookline
