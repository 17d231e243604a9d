#include <hookline/data/vision/datasets/image_table.h>

#include <algorithm>
#include <set>

#include <hookline/core/encoding.h>
#include <hookline/core/error.h>
#include <hookline/core/text.h>

namespace hookline {
namespace {

/// The first field from `first` on that ends an image's name, or the count of fields.
size_t end_of_path(const std::vector<std::string_view>& fields, size_t first) {
  while (first < fields.size() && !ends_like_image(unquoted(fields[first]))) ++first;
  return std::min(first, fields.size());
}

size_t count_filled(const std::vector<std::string_view>& fields) {
  return std::ranges::count_if(fields, [](std::string_view field) { return !unquoted(field).empty(); });
}

bool is_comment_or_empty(std::string_view line) { return line.starts_with("# ") || line == "#" || is_empty_row(line); }

}  // namespace

ImageTable::ImageTable(const std::filesystem::path& file, const Cells& wanted) : list_(file) {
  find_delimiter();
  list_.for_each([&](const ListLine& line) {
    if (first_line_ > 0 || is_comment_or_empty(line.text)) return;
    const std::vector<std::string_view> fields = split_fields(line.text, delimiter_);
    if (end_of_path(fields, 0) < fields.size()) {
      first_line_ = line.number;
      return;
    }
    // Titles are skipped, but a row of units must not be taken for the header above it.
    const size_t count = count_filled(split_fields(header_, delimiter_));
    if (delimiter_ != ' ' && count > 1 && count >= count_filled(fields) && line.text != header_)
      throw Error(concat("it and ", in_quotes(header_), " above it both look like the header; put \"# \" before one"));
    header_ = line.text;
  });
  if (first_line_ == 0)
    throw Error(file.string() + ": no line names an image; write the paths with their endings, such as .jpg");
  try {
    choose_columns(header_, wanted);
  } catch (const Error&) {
    rethrow_with_context(file.string());
  }
}

void ImageTable::find_delimiter() {
  bool is_found = false;
  list_.for_each([&](const ListLine& line) {
    for (const char delimiter : {'\t', ',', ';', ' '}) {
      if (is_found || is_comment_or_empty(line.text)) return;
      const std::vector<std::string_view> fields = split_fields(line.text, delimiter);
      const size_t last = end_of_path(fields, 0);
      is_found = fields.size() > 1 && last < fields.size();
      if (is_found) std::tie(delimiter_, path_column_) = std::pair(delimiter, delimiter == ' ' ? 0 : last);
    }
  });
}

void ImageTable::choose_columns(std::string_view header, const Cells& wanted) {
  if (header.empty() && !wanted.empty())
    throw Error("it has no header for label_columns to name; add one, or remove that option");
  if (header.empty()) return;
  if (!is_utf8(header)) throw Error(kNotUtf8);
  Cells all;
  for (const std::string_view name : split_fields(header, delimiter_)) all.push_back(unquoted(name));
  column_count_ = all.size();
  for (const std::string& name : wanted) {
    columns_.push_back(std::ranges::find(all, name) - all.begin());
    if (columns_.back() == all.size())
      throw Error(concat("it has no column ", in_quotes(name), " of label_columns; ", suggest(name, all)));
  }
  static const std::set<std::string> usual{"label", "labels", "gtlabel", "tags", "target", "targets", "classes"};
  const auto named =
      std::ranges::find_if(all, [](const std::string& name) { return usual.contains(column_key(name)); });
  if (wanted.empty() && named != all.end()) columns_.push_back(named - all.begin());
  for (size_t column = 0; wanted.empty() && named == all.end() && column < all.size(); ++column) {
    if (column != path_column_ && !all[column].empty() && !is_index_name(all[column])) columns_.push_back(column);
  }
  if (columns_.empty()) throw Error("its header has no column for the labels; add one");
  for (const size_t column : columns_) names_.push_back(all[column]);
}

void ImageTable::for_each(const std::function<void(const std::string&, const Cells&, uint32_t)>& visit) const {
  list_.for_each([&](const ListLine& line) {
    if (line.number < first_line_ || line.text == header_ || is_comment_or_empty(line.text)) return;
    if (!is_utf8(line.text)) throw Error(kNotUtf8);
    std::vector<std::string_view> fields = split_fields(line.text, delimiter_);
    const size_t last = end_of_path(fields, path_column_);
    if (last == fields.size())
      throw Error("expected the path of an image, with its ending, in " + in_quotes(line.text));
    const std::string path = span_of(fields, path_column_, last);
    fields.erase(fields.begin() + static_cast<int64_t>(path_column_), fields.begin() + static_cast<int64_t>(last));
    while (unquoted(fields.back()).empty()) fields.pop_back();
    Cells cells;
    for (const size_t column : columns_) cells.push_back(column < fields.size() ? unquoted(fields[column]) : "");
    // A list in the last column may lack its quotes.
    const bool takes_rest = columns_.empty() || columns_ == std::vector{column_count_ - 1};
    if (!takes_rest && fields.size() > column_count_)
      throw Error(
          concat("expected ", column_count_, " columns, got more in ", in_quotes(line.text), "; put a list in quotes"));
    for (size_t column = columns_.empty() ? path_column_ + 1 : column_count_; column < fields.size(); ++column)
      cells.push_back(unquoted(fields[column]));
    visit(path, cells, line.number);
  });
}

}  // namespace hookline
