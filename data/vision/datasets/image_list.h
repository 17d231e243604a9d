#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include <hookline/data/vision/datasets/list_layout.h>

namespace hookline {

/// Paths and labels. All paths stand in one string, so that ten million cost little more than their file.
class ImageList {
 public:
  /// Adds the lines of a list file, whose paths are relative to `folder`. Returns the syntax's classes or, if it has
  /// none and the labels are names, those in sorted order.
  std::vector<std::string> add_list(const std::filesystem::path& file, const std::filesystem::path& folder,
                                    const ListSyntax& syntax);
  /// Adds the images at any depth in each subfolder, in sorted order, and returns the subfolders' names.
  std::vector<std::string> add_class_folders(const std::filesystem::path& folder,
                                             const std::vector<std::string>& extensions);
  /// Adds one split of CUB-200, from its three lists.
  void add_cub(const std::filesystem::path& images, const std::filesystem::path& labels,
               const std::filesystem::path& splits, const std::filesystem::path& folder, bool is_test);
  /// Adds a file, or the images at any depth in a folder, with the label 0.
  void add_unlabelled(const std::filesystem::path& input, const std::vector<std::string>& extensions);
  /// Says where the paths that are added next come from, and what they are relative to.
  void add_source(const std::filesystem::path& list_file, const std::filesystem::path& folder);
  void add(std::string_view path, int32_t label, uint32_t line = 0);
  /// Keeps those for which it holds.
  void keep(const std::vector<bool>& is_kept);

  int64_t size() const { return std::ssize(entries_); }
  int64_t label(int64_t index) const { return entries_[index].label; }
  std::filesystem::path path(int64_t index) const;
  /// The path, after the file and line that gave it if there is one.
  std::string describe(int64_t index) const;

 private:
  struct Source {
    std::filesystem::path list_file;
    std::filesystem::path folder;
  };

  struct Entry {
    uint64_t offset;
    uint16_t length;
    uint16_t source;
    uint32_t line;
    int32_t label;
  };

  std::vector<Source> sources_;
  std::vector<Entry> entries_;
  std::string paths_;
};

}  // namespace hookline
