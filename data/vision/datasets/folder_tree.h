#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace hookline {

/// A folder of images. Hidden files are skipped, and links are followed unless they lead back into the tree.
class FolderTree {
 public:
  FolderTree(const std::filesystem::path& root, const std::vector<std::string>& extensions);

  /// Sorted.
  std::vector<std::string> subfolders() const;
  /// At any depth, sorted, and relative to the subfolder, which may be "".
  std::vector<std::string> images_in(const std::string& subfolder) const;

 private:
  /// The real paths of the root, and of each link's target on the way down from it.
  using Targets = std::vector<std::filesystem::path>;

  void add_images(const std::filesystem::path& folder, const std::string& prefix, const Targets& targets,
                  std::vector<std::string>& files) const;

  std::filesystem::path root_;
  std::vector<std::string> extensions_;
};

/// `folder / name`, or the file that another system would have spelled so: Windows has backslashes, and macOS stores a
/// letter and its accent apart.
std::filesystem::path find_in(const std::filesystem::path& folder, const std::string& name);
void require_folder(const std::filesystem::path& folder);
bool is_file_in(const std::filesystem::path& folder, const std::string& name);

}  // namespace hookline
