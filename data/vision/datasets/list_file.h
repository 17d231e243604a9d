#pragma once

// The text of a list: its lines, and their fields as CSV has them.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hookline {

struct ListLine {
  /// Trimmed, and not empty.
  std::string_view text;
  uint32_t number;
};

class ListFile {
 public:
  explicit ListFile(std::filesystem::path file);

  const std::filesystem::path& path() const { return file_; }
  size_t bytes() const { return text_.size(); }
  /// Visits the first `most` lines that are not blank. An Error gains the file and the line.
  void for_each(const std::function<void(const ListLine&)>& visit, size_t most = SIZE_MAX) const;

 private:
  std::filesystem::path file_;
  std::string text_;
};

/// A file with a name on each line.
std::vector<std::string> read_names(const std::filesystem::path& file);

/// The fields of a line as they stand there, with their quotes. A run of spaces is one delimiter.
std::vector<std::string_view> split_fields(std::string_view line, char delimiter);
/// What a field means: one in quotes loses them, and has each "" halved.
std::string unquoted(std::string_view field);
std::string_view trimmed(std::string_view text);
bool ends_like_image(const std::string& path);
/// The text from one field to another, for a value whose delimiters are not in quotes.
std::string span_of(const std::vector<std::string_view>& fields, size_t first, size_t last);
/// "Class ID" and "class_id" are "classid".
std::string column_key(const std::string& name);
/// Whether a column of this name numbers the rows.
bool is_index_name(const std::string& name);

/// Whether it has nothing but delimiters, as a spreadsheet writes an empty row.
bool is_empty_row(std::string_view line);

/// Spreadsheets write "3.0" for 3, and NumPy "3.0e+00".
std::optional<int32_t> whole_number(std::string_view text);
/// Such as -1, 1.5 or 3,0, which are bad labels and no class names.
bool looks_like_number(std::string_view text);

}  // namespace hookline
