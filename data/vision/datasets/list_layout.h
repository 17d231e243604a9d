#pragma once

#include <hookline/data/vision/datasets/list_file.h>

namespace hookline {

struct ListSyntax {
  /// Any of these may be the delimiter.
  std::string separators = "\t,; ";
  /// Names that may stand for labels.
  std::vector<std::string> classes;
  /// Whether the labels are names even if they look like numbers.
  bool has_names = false;
};

struct ListRow {
  std::string path;
  std::string label;
};

/// Where a list has its paths and labels. A path may hold any delimiter or start with '#', so the first lines are read
/// in whichever way names files that exist.
class ListLayout {
 public:
  /// Throws an Error if it cannot tell which column has the labels.
  ListLayout(const ListFile& list, std::filesystem::path folder, ListSyntax syntax);

  bool has_names() const { return syntax_.has_names; }
  /// Returns false for a title, a header, a comment or an empty row.
  bool read(const ListLine& line, ListRow& row) const;

 private:
  using Fields = std::vector<std::string>;
  using PathTest = std::function<bool(const std::string&)>;

  /// The columns of a table. Without them a line is upstream's: a path, and a label after the last separator.
  struct Columns {
    explicit operator bool() const { return count > 0; }

    char delimiter = ',';
    size_t count = 0;
    size_t path = 0;
    size_t label = 0;
  };

  std::string_view without_comment(std::string_view line) const;
  bool read_pair(std::string_view line, ListRow& row) const;
  std::optional<Columns> find_columns(std::string_view line, const PathTest& is_path) const;
  /// Nothing if the line has too many.
  std::optional<Fields> read_fields(std::string_view line) const;
  bool is_class(const std::string& name) const;
  bool is_above_data(std::string_view line) const;
  bool are_rows_alike(std::string_view line, std::string_view row) const;
  Fields read_header();
  size_t choose_label(const Fields& header, const std::vector<Fields>& rows) const;

  std::filesystem::path folder_;
  ListSyntax syntax_;
  Columns columns_;
  std::string header_;
  uint32_t first_line_ = 0;
};

}  // namespace hookline
