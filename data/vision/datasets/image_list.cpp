#include <hookline/data/vision/datasets/image_list.h>

#include <algorithm>
#include <climits>

#include <hookline/core/encoding.h>
#include <hookline/core/log.h>
#include <hookline/core/ordered_map.h>
#include <hookline/data/vision/datasets/folder_tree.h>

namespace hookline {
namespace {

namespace fs = std::filesystem;

/// A file of "id value" lines, with each value's line.
OrderedMap<std::pair<std::string, uint32_t>> read_by_id(const fs::path& file) {
  OrderedMap<std::pair<std::string, uint32_t>> values;
  ListFile(file).for_each([&](const ListLine& line) {
    if (line.text.starts_with('#') || is_empty_row(line.text)) return;
    const size_t gap = line.text.find_first_of(" \t,;");
    if (gap == std::string::npos) throw Error("expected an image's number and a value, got " + in_quotes(line.text));
    const std::string id = unquoted(line.text.substr(0, gap));
    if (values.size() == 1 && whole_number(id) && !whole_number(values.begin()->first)) values.clear();  // A header.
    values.set(id, {unquoted(trimmed(line.text.substr(gap + 1))), line.number});
  });
  return values;
}

}  // namespace

void ImageList::add_source(const fs::path& list_file, const fs::path& folder) {
  const bool continues =
      list_file.empty() && !sources_.empty() && sources_.back().list_file.empty() && sources_.back().folder == folder;
  if (sources_.size() > UINT16_MAX) throw Error(concat("there are more than ", UINT16_MAX, " lists or folders"));
  if (!continues) sources_.push_back({list_file, folder});
}

void ImageList::add(std::string_view path, int32_t label, uint32_t line) {
  if (path.size() >= PATH_MAX) throw Error(concat("the path has ", path.size(), " bytes; is this a list of images?"));
  entries_.push_back(
      {paths_.size(), static_cast<uint16_t>(path.size()), static_cast<uint16_t>(sources_.size() - 1), line, label});
  paths_ += path;
}

std::vector<std::string> ImageList::add_list(const fs::path& file, const fs::path& folder, const ListSyntax& syntax) {
  const ListFile list(file);
  const ListLayout layout(list, folder, syntax);
  OrderedMap<int32_t> named;
  for (int32_t label = 0; const std::string& name : syntax.classes) named.set(name, label++);
  const auto label_of = [&](const std::string& word) {
    if (!layout.has_names()) {
      if (const int32_t label = whole_number(word).value_or(-1); label >= 0) return label;
      throw Error(concat("the label is ", in_quotes(word),
                         "; give each line a class's number, from 0, or each a class's name"));
    }
    if (const int32_t* label = named.find(word)) return *label;
    if (!is_utf8(word)) throw Error(kNotUtf8);
    if (!syntax.classes.empty())
      throw Error(concat("unknown class ", in_quotes(word), "; ", suggest(word, syntax.classes)));
    if (looks_like_number(word))
      throw Error(concat("the label is ", in_quotes(word), " and the first is the name ",
                         in_quotes(named.empty() ? "" : named.begin()->first),
                         "; use only numbers, or list all names as the dataset's classes"));
    return named.set(word, static_cast<int32_t>(named.size()));
  };
  add_source(file, folder);
  paths_.reserve(paths_.size() + list.bytes());
  const size_t first = entries_.size();
  ListRow row;
  list.for_each([&](const ListLine& line) {
    if (!layout.read(line, row)) return;
    if (!is_utf8(row.path) && !is_file_in(folder, row.path)) throw Error(kNotUtf8);
    add(row.path, label_of(row.label), line.number);
  });
  if (!syntax.classes.empty()) return syntax.classes;

  // As for class folders, the labels are the places of the sorted names.
  std::vector<std::string> classes = named.keys();
  std::ranges::sort(classes);
  std::vector<int32_t> sorted(classes.size());
  for (int32_t label = 0; const std::string& name : classes) sorted[named.at(name)] = label++;
  for (size_t i = first; i < entries_.size() && !sorted.empty(); ++i) entries_[i].label = sorted[entries_[i].label];
  return classes;
}

std::vector<std::string> ImageList::add_class_folders(const fs::path& folder,
                                                      const std::vector<std::string>& extensions) {
  require_folder(folder);
  FolderTree tree(folder, extensions);
  std::vector<std::string> classes = tree.subfolders();
  add_source({}, folder);
  std::vector<std::string> empty;
  for (int32_t label = 0; label < std::ssize(classes); ++label) {
    const std::vector<std::string> files = tree.images_in(classes[label]);
    if (files.empty()) empty.push_back(classes[label]);
    for (const std::string& file : files) add(classes[label] + '/' + file, label);
  }
  if (empty.size() == classes.size()) {
    throw Error(concat(folder.string(), " has no subfolder with images that end in ", join(extensions),
                       "; make one for each class, or name a list file as ann_file"));
  }
  if (!empty.empty()) log_warning(folder.string(), ": these classes have no images: ", join(empty, ", ", 10));
  return classes;
}

void ImageList::add_cub(const fs::path& images, const fs::path& labels, const fs::path& splits, const fs::path& folder,
                        bool is_test) {
  const auto column = [](const fs::path& file, int least) {
    return [file, least, values = read_by_id(file)](const std::string& id) {
      const auto* found = values.find(id);
      if (found == nullptr) throw Error(concat(file.string(), " has no line for image ", id, "; download it again"));
      const int32_t number = whole_number(found->first).value_or(-1);
      if (number >= least) return number;
      throw Error(concat(file.string(), ", line ", found->second, ": expected a number of at least ", least));
    };
  };
  const auto label_of = column(labels, 1);
  const auto split_of = column(splits, 0);
  add_source(images, folder);
  for (const auto& [id, image] : read_by_id(images)) {
    if ((split_of(id) == 0) == is_test) add(image.first, label_of(id) - 1, image.second);
  }
}

void ImageList::add_unlabelled(const fs::path& input, const std::vector<std::string>& extensions) {
  if (!fs::exists(input)) throw Error(input.string() + ": there is no such file or folder");
  add_source({}, {});
  if (!fs::is_directory(input)) return add(input.native(), 0);
  const std::vector<std::string> files = FolderTree(input, extensions).images_in("");
  if (files.empty()) throw Error(concat(input.string(), " has no images that end in ", join(extensions)));
  for (const std::string& file : files) add((input / file).native(), 0);
}

void ImageList::keep(const std::vector<bool>& is_kept) {
  std::vector<Entry> kept;
  for (size_t i = 0; i < entries_.size(); ++i) {
    if (is_kept[i]) kept.push_back(entries_[i]);
  }
  entries_ = std::move(kept);
}

fs::path ImageList::path(int64_t index) const {
  const Entry& entry = entries_[index];
  return find_in(sources_[entry.source].folder, paths_.substr(entry.offset, entry.length));
}

std::string ImageList::describe(int64_t index) const {
  const fs::path& list_file = sources_[entries_[index].source].list_file;
  const std::string line = entries_[index].line > 0 ? concat(", line ", entries_[index].line) : "";
  return (list_file.empty() ? "" : concat(list_file.string(), line, ": ")) + path(index).string();
}

}  // namespace hookline
