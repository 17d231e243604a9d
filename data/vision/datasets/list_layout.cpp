#include <hookline/data/vision/datasets/list_layout.h>

#include <algorithm>
#include <set>

#include <hookline/core/error.h>
#include <hookline/core/log.h>
#include <hookline/data/vision/datasets/folder_tree.h>

namespace hookline {
namespace {

/// So many lines are looked for on disk, and so many tell an index from labels.
constexpr size_t kLinesTried = 32;
constexpr size_t kLinesSampled = 1000;
constexpr size_t kMostColumnsTried = 64;

/// The lower, the surer it is that a column of this name has the labels.
std::optional<size_t> label_rank(const std::string& name) {
  static const std::vector<std::set<std::string>> ranks{
      {"label", "labels", "gtlabel"},
      {"target", "y", "labelid", "labelidx", "labelindex", "classid", "classidx", "classindex", "categoryid"},
      {"class", "category", "classname", "labelname", "categoryname"}};
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    if (ranks[rank].contains(column_key(name))) return rank;
  }
  return std::nullopt;
}

}  // namespace

ListLayout::ListLayout(const ListFile& list, std::filesystem::path folder, ListSyntax syntax)
    : folder_(std::move(folder)), syntax_(std::move(syntax)) {
  std::vector<ListLine> lines;
  list.for_each([&](const ListLine& line) { lines.push_back({without_comment(line.text), line.number}); },
                kLinesSampled);
  ListRow row;
  const PathTest exists = [&](const std::string& path) { return is_file_in(folder_, path); };
  std::erase_if(lines, [&](const ListLine& line) {
    if (!line.text.starts_with('#')) return is_empty_row(line.text);
    const auto is_its_own = [&](const std::string& path) { return path.starts_with('#') && exists(path); };
    return !(read_pair(line.text, row) && is_its_own(row.path)) && !find_columns(line.text, is_its_own);
  });
  const auto is_pair = [&](const ListLine& line, const PathTest& is_path) {
    return read_pair(line.text, row) && (has_names() ? is_class(row.label) : whole_number(row.label).has_value()) &&
           is_path(row.path);
  };
  // If no file is there, the folder is wrong, and the error for that should show a path and nothing else.
  const auto tried = lines.begin() + std::min(kLinesTried, lines.size());
  auto first = tried;
  for (const PathTest& is_path : {exists, PathTest(ends_like_image)}) {
    if (first != tried) break;
    first = std::find_if(lines.begin(), tried, [&](const ListLine& line) {
      return is_pair(line, is_path) || (columns_ = find_columns(line.text, is_path).value_or(Columns()));
    });
  }
  if (first == tried) {
    if (lines.empty() || !read_pair(lines.front().text, row) || !label_rank(row.label) || is_class(row.label)) return;
    throw Error(concat(list.path().string(), ": no row below the header names an image in ",
                       std::filesystem::absolute(folder_ / ".").parent_path().string(),
                       "; correct the folder, or write the paths with their endings"));
  }
  first = std::find_if(lines.begin(), first,
                       [&](const ListLine& line) { return find_columns(line.text, ends_like_image).has_value(); });
  const auto is_like_a_row = [&](const ListLine& line) {
    return std::any_of(first, lines.end(),
                       [&](const ListLine& below) { return are_rows_alike(line.text, below.text); });
  };
  while (first != lines.begin() && (!is_above_data(std::prev(first)->text) || is_like_a_row(*std::prev(first))))
    --first;
  first_line_ = first->number;
  if (first != lines.begin()) header_ = std::prev(first)->text;
  if (!columns_) return;

  const Fields header = read_header();
  std::vector<Fields> rows;
  for (auto line = first; line != lines.end(); ++line) {
    if (std::optional<Fields> fields = read_fields(line->text); fields && line->text != header_)
      rows.push_back(*fields);
  }
  try {
    columns_.label = choose_label(header, rows);
  } catch (const Error&) {
    rethrow_with_context(concat(list.path().string(), ", line ", first_line_));
  }
  if (!header.empty() && !label_rank(header[columns_.label]))
    log_info(list.path().string(), ": the column ", in_quotes(header[columns_.label]), " is taken for the labels");
  for (const Fields& fields : rows) {
    const std::string& label = fields[columns_.label];
    if (!looks_like_number(label) && (&fields == &rows.front() || is_class(label))) syntax_.has_names = true;
  }
  for (size_t column = 0; column < header.size(); ++column) {
    const auto differs = [&](const Fields& fields) { return fields[column] != rows.front()[column]; };
    if (column_key(header[column]) == "split" && std::ranges::any_of(rows, differs))
      log_warning(list.path().string(), ": all rows are read, whatever their split; write a list for each split");
  }
}

/// A '#' may be part of a path too, so a comment must follow a whole row.
std::string_view ListLayout::without_comment(std::string_view line) const {
  for (size_t mark = line.find('#', 1); mark != std::string::npos; mark = line.find('#', mark + 1)) {
    const std::string_view row = trimmed(line.substr(0, mark));
    const bool ends_in_number = whole_number(row.substr(row.find_last_of(syntax_.separators) + 1)).has_value();
    if (row.size() < mark && (ends_in_number || line.substr(mark).starts_with("# ")) &&
        std::ranges::count(row, '"') % 2 == 0 && find_columns(row, ends_like_image))
      return row;
  }
  return line;
}

bool ListLayout::is_class(const std::string& name) const { return std::ranges::count(syntax_.classes, name) > 0; }

/// A line whose image is missing is still data, so that the loss is reported.
bool ListLayout::is_above_data(std::string_view line) const {
  ListRow row;
  if (ends_like_image(unquoted(line))) return false;
  const bool is_numbered_by_pandas = line == "0,1" || line == ",0,1";
  return is_numbered_by_pandas || !read_pair(line, row) ||
         !(has_names() ? is_class(row.label) : whole_number(row.label).has_value());
}

/// Whether a line has a path in a folder, or a class, where a row has one. A header has neither.
bool ListLayout::are_rows_alike(std::string_view line, std::string_view row) const {
  if (!columns_ || line == row) return false;
  const std::vector<std::string_view> ours = split_fields(line, columns_.delimiter);
  const std::vector<std::string_view> theirs = split_fields(row, columns_.delimiter);
  if (ours.size() != columns_.count || theirs.size() != ours.size()) return false;
  return (contains(ours[columns_.path], "/") && contains(theirs[columns_.path], "/")) ||
         (ours.back() == theirs.back() && !ours.back().empty() && !looks_like_number(unquoted(ours.back())));
}

bool ListLayout::read_pair(std::string_view line, ListRow& row) const {
  const auto before_separators = [&](std::string_view text) {
    return text.substr(0, text.find_last_not_of(syntax_.separators) + 1);
  };
  line = before_separators(line);
  const size_t gap = line.find_last_of(syntax_.separators);
  if (gap == std::string::npos) return false;
  row.path = unquoted(trimmed(before_separators(line.substr(0, gap))));
  row.label = unquoted(trimmed(line.substr(gap + 1)));
  return !row.path.empty();
}

std::optional<ListLayout::Columns> ListLayout::find_columns(std::string_view line, const PathTest& is_path) const {
  for (const char delimiter : syntax_.separators) {
    const std::vector<std::string_view> fields = split_fields(line, delimiter);
    const size_t tried = std::min(fields.size(), kMostColumnsTried);
    for (size_t more = 0; more + 1 < tried; ++more) {
      for (size_t path = 0; path + more < tried; ++path) {
        if (is_path(span_of(fields, path, path + more))) return Columns{delimiter, fields.size() - more, path};
      }
    }
  }
  return std::nullopt;
}

/// Has a name for each column, or none if the header does not fit them.
ListLayout::Fields ListLayout::read_header() {
  Columns& columns = columns_;
  Fields names;
  for (const std::string_view name : split_fields(header_, columns.delimiter)) names.push_back(unquoted(name));
  // R leaves out the name of the index.
  if (names.size() + 1 == columns.count && columns.path > 0 && names.size() > 1) names.insert(names.begin(), "");
  const bool fits =
      names.size() > std::max<size_t>(columns.path, 1) && (columns.delimiter != ' ' || names.size() <= columns.count);
  if (fits) columns.count = names.size();
  // A class may have spaces in its name, where spaces are the delimiter too.
  if (!fits && columns.delimiter == ' ' && columns.path == 0 &&
      std::ranges::any_of(syntax_.classes, [](const std::string& name) { return contains(name, " "); }))
    columns.count = 2;
  return fits ? names : Fields();
}

std::optional<ListLayout::Fields> ListLayout::read_fields(std::string_view line) const {
  const Columns& columns = columns_;
  std::vector<std::string_view> fields = split_fields(line, columns.delimiter);
  while (fields.size() > columns.count && unquoted(fields.back()).empty()) fields.pop_back();
  // Delimiters that should have been in quotes are in the path, or else in the name of a class at the end.
  const size_t surplus = fields.size() - std::min(fields.size(), columns.count);
  size_t in_path = surplus;
  for (size_t more = 0; more < surplus && !ends_like_image(span_of(fields, columns.path, columns.path + in_path));
       ++more) {
    if (ends_like_image(span_of(fields, columns.path, columns.path + more))) in_path = more;
  }
  Fields values(columns.count);
  for (size_t column = 0, first = 0; column < columns.count && first < fields.size(); ++column) {
    const size_t last =
        column + 1 == columns.count ? fields.size() - 1 : first + (column == columns.path ? in_path : 0);
    values[column] = span_of(fields, first, last);
    first = last + 1;
  }
  return in_path == surplus || is_class(values.back()) ? std::optional(std::move(values)) : std::nullopt;
}

size_t ListLayout::choose_label(const Fields& header, const std::vector<Fields>& rows) const {
  const auto is_index = [&](size_t column) {
    if (!header.empty() && is_index_name(header[column])) return true;
    std::set<int32_t> numbers;
    for (const Fields& fields : rows) numbers.insert(whole_number(fields[column]).value_or(-1));
    return column < columns_.path && !numbers.contains(-1) && numbers.size() == rows.size();
  };
  std::vector<size_t> named;
  std::vector<size_t> others;
  for (size_t column = 0; column < columns_.count; ++column) {
    if (column == columns_.path) continue;
    if (const std::optional<size_t> rank = header.empty() ? std::nullopt : label_rank(header[column])) {
      if (!named.empty() && rank < label_rank(header[named.front()])) named.clear();
      if (named.empty() || rank == label_rank(header[named.front()])) named.push_back(column);
    } else if (std::ranges::any_of(rows, [&](const Fields& fields) { return !fields[column].empty(); }) &&
               !is_index(column)) {
      others.push_back(column);
    }
  }
  const std::vector<size_t>& candidates = named.empty() ? others : named;
  if (candidates.size() == 1) return candidates.front();
  if (rows.empty()) return columns_.count - 1;  // Reading the first row will say what is wrong with it.
  Fields shown;
  for (const size_t column : candidates)
    shown.push_back(in_quotes(header.empty() ? rows.front()[column] : header[column]));
  throw Error(
      concat(candidates.empty() ? "it has paths and perhaps an index, and no column that is clearly the label"
                                : "it is ambiguous which column is the label: " + join(shown, " or ", 5),
             header.empty() ? "; add a header line that calls one column \"label\"" : "; call one column \"label\""));
}

bool ListLayout::read(const ListLine& line, ListRow& row) const {
  const std::string_view text = without_comment(line.text);
  if (line.number < first_line_ || text == header_ || is_empty_row(text)) return false;
  std::optional<Fields> fields = columns_ ? read_fields(text) : std::nullopt;
  if (fields) row = {std::move((*fields)[columns_.path]), std::move((*fields)[columns_.label])};
  bool is_whole = fields && !row.path.empty() && !row.label.empty();
  // A list of pairs may change its separator from line to line.
  if (!columns_ || (fields && !is_whole && columns_.count == 2 && columns_.path == 0 && !ends_like_image(row.path)))
    is_whole = read_pair(text, row);
  if (text.starts_with('#') && !(is_whole && (!columns_ || columns_.path == 0) && is_file_in(folder_, row.path)))
    return false;
  if (is_whole) return true;
  if (!columns_ || fields) throw Error("expected a path and a label, got " + in_quotes(text));
  throw Error(concat("expected ", columns_.count, " columns, got more in ", in_quotes(text),
                     "; put a value that has a ", in_quotes({&columns_.delimiter, 1}), " in quotes"));
}

}  // namespace hookline
