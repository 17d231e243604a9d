// The datasets of image files that have a row of numbers for each: several classes, or a regression's targets.

#include <charconv>
#include <set>

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>

#include <hookline/core/json.h>
#include <hookline/core/paths.h>
#include <hookline/data/builtins.h>
#include <hookline/data/vision/datasets/image_dataset.h>
#include <hookline/data/vision/datasets/image_table.h>
#include <hookline/data/vision/datasets/list_options.h>
#include <hookline/formats/byte_reader.h>

namespace hookline {
namespace {

namespace fs = std::filesystem;
using Cells = ImageTable::Cells;

constexpr int32_t kMostTargetColumns = 1'000'000;

/// What a file says.
struct TargetList {
  void add(const std::string& path, uint32_t line) {
    images.add(path, rows->size(), line);
    rows->start_row();
  }

  ImageList images;
  std::shared_ptr<TargetRows> rows = std::make_shared<TargetRows>();
  /// Those of the config at first.
  Cells classes;
};

using TargetReader = void (*)(const fs::path& file, const Cells& columns, TargetList& list);

int32_t checked_class(int64_t label) {
  if (label < 0 || label >= kMostTargetColumns)
    throw Error(concat("a label is ", label, "; number the classes from 0, up to ", kMostTargetColumns));
  return static_cast<int32_t>(label);
}

/// mmengine's annotation file.
void read_data_list(const fs::path& file, TargetList& list) try {
  const Value all = parse_json(read_bytes(file, uint64_t{4} << 30U));
  if (const Value& names = all.get("metainfo").get("classes"); list.classes.empty() && !names.is_null()) {
    for (const Value& name : names.list()) list.classes.push_back(name.text());
  }
  for (const Value& item : all.at("data_list").list()) {
    try {
      list.add(item.at("img_path").text(), 0);
      const Value& labels = item.at("gt_label");
      for (const Value& label : labels.is_number() ? List(1, labels) : labels.list())
        list.rows->set(checked_class(label.integer()), 1);
    } catch (const Error&) {
      rethrow_with_context(concat("data_list.", &item - all.at("data_list").list().data()));
    }
  }
} catch (const Error&) {
  rethrow_with_context(file.string());
}

/// The labels in a row, which may be written as `a b`, `a|b` or `['a', 'b']`.
Cells label_words(const Cells& cells, const char* separators, const Cells& classes) {
  Cells words;
  for (const std::string& cell : cells) {
    Cells pieces{cell};
    if (std::ranges::count(classes, cell) == 0) boost::split(pieces, cell, boost::is_any_of(separators));
    for (const std::string& piece : pieces) {
      const size_t first = piece.find_first_not_of(" [('\"");
      const size_t last = piece.find_last_not_of(cell.starts_with('[') || cell.starts_with('(') ? " ])'\"" : " ");
      if (first != std::string::npos && last != std::string::npos && first <= last)
        words.push_back(piece.substr(first, last - first + 1));
    }
  }
  return words;
}

/// Whether it has a column of 0, 1 or -1 for each class. Without a header, two labels of a row would else be the same.
bool is_multi_hot(const ImageTable& table) {
  if (table.columns().size() > 1) return true;
  bool are_flags = true;
  bool repeats = false;
  std::set<size_t> widths;
  table.for_each([&](const std::string& /*path*/, const Cells& cells, uint32_t /*line*/) {
    const Cells words = label_words(cells, ",;| ", {});
    widths.insert(words.size());
    repeats = repeats || std::set(words.begin(), words.end()).size() < words.size();
    for (const std::string& word : words) are_flags = are_flags && std::abs(whole_number(word).value_or(2)) <= 1;
  });
  return are_flags && repeats && widths.size() == 1;
}

void read_multi_hot(const ImageTable& table, TargetList& list) {
  const bool has_names = table.columns().size() > 1;
  if (list.classes.empty() && has_names) list.classes = table.columns();
  const bool is_by_name = has_names && std::ranges::is_permutation(list.classes, table.columns());
  table.for_each([&](const std::string& path, const Cells& cells, uint32_t line) {
    list.add(path, line);
    for (int32_t column = 0; const std::string& cell : has_names ? cells : label_words(cells, ",;| ", {})) {
      const std::string word = to_lower(cell);
      const int32_t flag = word == "true" ? 1 : word.empty() || word == "false" ? 0 : whole_number(word).value_or(2);
      if (std::abs(flag) > 1) {
        throw Error(concat("the column ", in_quotes(table.columns().at(column)), " has ", in_quotes(cell),
                           ", and a class's has 0 or 1; name the columns that have labels as label_columns"));
      }
      const auto label =
          is_by_name ? std::ranges::find(list.classes, table.columns()[column]) - list.classes.begin() : column;
      list.rows->set(checked_class(label), static_cast<float>(flag));
      ++column;
    }
  });
}

void read_label_lists(const ImageTable& table, TargetList& list) {
  // A name may have spaces where something else separates the names.
  const char* separators = ",;| ";
  table.for_each([&](const std::string& /*path*/, const Cells& cells, uint32_t /*line*/) {
    for (const std::string& cell : cells)
      separators = cell.find_first_of(",;|") != std::string::npos ? ",;|" : separators;
  });
  std::set<std::string> found;
  table.for_each([&](const std::string& /*path*/, const Cells& cells, uint32_t /*line*/) {
    for (const std::string& word : label_words(cells, separators, list.classes)) found.insert(word);
  });
  const bool has_names = !std::ranges::all_of(found, looks_like_number);
  if (has_names && list.classes.empty()) list.classes.assign(found.begin(), found.end());
  OrderedMap<int32_t> labels;
  for (int32_t label = 0; const std::string& name : list.classes) labels.set(name, label++);
  table.for_each([&](const std::string& path, const Cells& cells, uint32_t line) {
    list.add(path, line);
    for (const std::string& word : label_words(cells, separators, list.classes)) {
      if (has_names && !labels.contains(word))
        throw Error(concat("unknown class ", in_quotes(word), "; ", suggest(word, list.classes)));
      if (!has_names && !whole_number(word))
        throw Error(concat("a label is ", in_quotes(word), "; give each class's number, from 0, or its name"));
      list.rows->set(checked_class(has_names ? labels.at(word) : whole_number(word).value_or(0)), 1);
    }
  });
}

void read_multi_labels(const fs::path& file, const Cells& columns, TargetList& list) {
  if (file.extension() == ".json") return read_data_list(file, list);
  const ImageTable table(file, columns);
  is_multi_hot(table) ? read_multi_hot(table, list) : read_label_lists(table, list);
}

void read_regression_targets(const fs::path& file, const Cells& columns, TargetList& list) {
  const ImageTable table(file, columns);
  if (list.classes.empty()) list.classes = table.columns();
  table.for_each([&](const std::string& path, const Cells& cells, uint32_t line) {
    const int64_t wanted = list.rows->size() > 0
                               ? list.rows->width()
                               : std::max<int64_t>(std::ssize(list.classes.empty() ? cells : list.classes), 1);
    if (std::ssize(cells) != wanted) throw Error(concat("it has ", cells.size(), " numbers; give each image ", wanted));
    list.add(path, line);
    for (int32_t column = 0; std::string cell : cells) {
      if (table.delimiter() == ',' && cell.size() > 4 && cell[cell.size() - 4] == ',' && !cell.starts_with("0,"))
        throw Error("the comma in " + in_quotes(cell) + " may mark thousands or decimals; drop it, or write a point");
      std::ranges::replace(cell, ',', '.');  // Many locales' spreadsheets write decimals so.
      float number = NAN;
      const char* end = cell.data() + cell.size();
      if (std::from_chars(cell.data(), end, number).ptr != end || !std::isfinite(number))
        throw Error(concat("expected a finite number, got ", in_quotes(cells[column]),
                           "; correct it, or name the targets' columns as label_columns"));
      list.rows->set(checked_class(column++), number);
    }
  });
}

Builder<Dataset> read_target_table(const Config& config, const Registries& registries, TargetReader read) {
  const fs::path root = get_optional_path(config, "data_root").value_or("");
  if (config.has("extensions")) config.locate("extensions").warn("has no effect; every file in the list is read");
  return [read, file = root / get_path(config, "ann_file"),
          folder = root / get_optional_path(config, "data_prefix").value_or(""),
          columns = config.get<Cells>("label_columns", {}), classes = read_class_names(config, "classes"),
          options = ImageDataset::Options(config, registries)] {
    TargetList list{.classes = classes()};
    list.images.add_source(file, folder);
    read(file, columns, list);
    list.rows->widen(std::ssize(list.classes));
    return std::make_shared<ImageDataset>(options, std::move(list.images), list.classes, list.rows);
  };
}

}  // namespace

void add_target_tables(Registry<Dataset>& registry) {
  for (const auto& [name, reader] :
       {std::pair{"MultiLabelDataset", &read_multi_labels}, {"RegressionDataset", &read_regression_targets}})
    registry.add(name, [read = reader](const Config& config, const Registries& all) {
      return read_target_table(config, all, read);
    });
}

}  // namespace hookline
