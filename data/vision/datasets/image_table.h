#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include <hookline/data/vision/datasets/list_file.h>

namespace hookline {

/// A list or a CSV file that has any number of values for each image.
class ImageTable {
 public:
  using Cells = std::vector<std::string>;

  /// `wanted` names the columns that have the values. Without any, they are the one that is called "labels" or the
  /// like, or else all but the path and an index.
  ImageTable(const std::filesystem::path& file, const Cells& wanted);

  /// The names of those columns, if there is a header.
  const Cells& columns() const { return names_; }
  char delimiter() const { return delimiter_; }
  /// An Error gains the file and the line.
  void for_each(const std::function<void(const std::string& path, const Cells& cells, uint32_t line)>& visit) const;

 private:
  void find_delimiter();
  void choose_columns(std::string_view header, const Cells& wanted);

  ListFile list_;
  char delimiter_ = ' ';
  size_t path_column_ = 0;
  uint32_t first_line_ = 0;
  std::string header_;
  size_t column_count_ = 0;
  std::vector<size_t> columns_;
  Cells names_;
};

}  // namespace hookline
