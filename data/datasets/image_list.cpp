#include <hookline/data/datasets/image_list.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <cmath>
#include <functional>
#include <memory>
#include <optional>
#include <utf8proc.h>

#include <hookline/core/encoding.h>
#include <hookline/core/log.h>
#include <hookline/core/ordered_map.h>
#include <hookline/formats/byte_reader.h>

namespace hookline {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kLargestList = uint64_t{4} << 30U;

std::string_view trimmed(std::string_view text) {
  for (size_t before = 0; before != text.size() && !text.empty();) {
    before = text.size();
    for (const std::string_view blank : {" ", "\t", "\x1A", "\xC2\xA0", "\xEF\xBB\xBF"}) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

std::string_view unquoted(std::string_view text) {
  return text.size() >= 2 && text.starts_with('"') && text.ends_with('"') ? text.substr(1, text.size() - 2) : text;
}

/// Visits each line that is not blank, trimmed, with its number. An Error gains the file and the line.
void for_each_line(const fs::path& file, const std::function<void(std::string_view, uint32_t)>& visit) {
  uint32_t number = 0;
  try {
    const std::string text = to_utf8(read_bytes(file, kLargestList));
    const char ending = contains(text, "\n") ? '\n' : '\r';
    for (size_t start = 0; start < text.size();) {
      const size_t end = std::min(text.find(ending, start), text.size());
      std::string_view line = std::string_view(text).substr(start, end - start);
      while (line.ends_with('\r')) line.remove_suffix(1);
      start = end + 1;
      ++number;
      if (line = trimmed(line); !line.empty()) visit(line, number);
    }
  } catch (const Error&) {
    rethrow_with_context(number == 0 ? file.string() : concat(file.string(), ", line ", number));
  }
}

/// Spreadsheets write "3.0" for 3, and NumPy "3.0e+00".
std::optional<int32_t> whole_number(std::string_view text) {
  double number = 0;
  const auto [end, fault] = std::from_chars(text.data(), text.data() + text.size(), number);
  const bool is_whole = fault == std::errc() && end == text.data() + text.size() && number == std::floor(number);
  return is_whole && std::abs(number) <= INT32_MAX ? std::optional(static_cast<int32_t>(number)) : std::nullopt;
}

/// How a name that was written on another system may be spelled here: Windows has backslashes, and macOS stores a
/// letter and its accent apart.
std::vector<std::string> other_spellings(std::string name) {
  std::ranges::replace(name, '\\', '/');
  std::vector<std::string> spellings{name};
  for (const auto normalize : {utf8proc_NFC, utf8proc_NFD}) {
    const std::unique_ptr<uint8_t, void (*)(void*)> text(normalize(reinterpret_cast<const uint8_t*>(name.c_str())),
                                                         std::free);
    if (text) spellings.emplace_back(reinterpret_cast<const char*>(text.get()));
  }
  return spellings;
}

/// Such as .DS_Store, the ._ copies that macOS leaves in archives, and .ipynb_checkpoints.
bool is_stray(const fs::path& path) {
  const std::string name = path.filename();
  return name.starts_with('.') || name == "__MACOSX" || name == "@eaDir";
}

void require_folder(const fs::path& folder) {
  if (!fs::is_directory(folder)) throw Error(fs::absolute(folder).string() + " is no folder; correct the path");
}

/// Sorted, and relative to the folder.
std::vector<std::string> images_in(const fs::path& folder, const std::vector<std::string>& extensions) {
  const size_t prefix = (folder / "").native().size();
  std::vector<std::string> files;
  for (auto entry = fs::recursive_directory_iterator(folder, fs::directory_options::follow_directory_symlink);
       entry != fs::end(entry); ++entry) {
    if (is_stray(entry->path())) {
      entry.disable_recursion_pending();
      continue;
    }
    const std::string name = to_lower(entry->path().filename().native());
    const auto is_its = [&](const std::string& extension) { return name.ends_with(to_lower(extension)); };
    if (std::ranges::any_of(extensions, is_its) && !entry->is_directory())
      files.push_back(entry->path().native().substr(prefix));
  }
  std::ranges::sort(files);
  return files;
}

/// A file of "id value" lines.
OrderedMap<std::pair<std::string, uint32_t>> read_by_id(const fs::path& file) {
  OrderedMap<std::pair<std::string, uint32_t>> values;
  for_each_line(file, [&](std::string_view line, uint32_t number) {
    const size_t gap = line.find_first_of(" \t");
    if (gap == std::string::npos) throw Error("expected an image's number and a value, got " + in_quotes(line));
    values.set(line.substr(0, gap), {std::string(trimmed(line.substr(gap))), number});
  });
  return values;
}

}  // namespace

std::vector<std::string> read_lines(const fs::path& file) {
  std::vector<std::string> lines;
  for_each_line(file, [&](std::string_view line, uint32_t /*number*/) { lines.emplace_back(line); });
  return lines;
}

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

void ImageList::add_list(const fs::path& file, const fs::path& folder, const Syntax& syntax) {
  OrderedMap<int32_t> named;
  for (int32_t label = 0; const std::string& name : syntax.classes) named.set(name, label++);
  add_source(file, folder);
  std::error_code unreadable;
  if (const uint64_t bytes = fs::file_size(file, unreadable); bytes <= kLargestList)
    paths_.reserve(paths_.size() + bytes);
  for_each_line(file, [&](std::string_view line, uint32_t number) {
    const auto is_separator = [&](char c) { return syntax.separators.find(c) != std::string::npos; };
    while (!line.empty() && is_separator(line.back())) line.remove_suffix(1);
    if (line.empty()) return;
    const size_t gap = line.find_last_of(syntax.separators);
    const std::string_view word = unquoted(trimmed(line.substr(gap + 1)));
    std::string_view path = line.substr(0, gap == std::string::npos ? 0 : gap);
    while (!path.empty() && is_separator(path.back())) path.remove_suffix(1);
    if (path.empty()) throw Error("expected a path and a label, got " + in_quotes(line));
    if (!named.empty() && !named.contains(word))
      throw Error(concat("unknown class ", in_quotes(word), "; ", suggest(word, syntax.classes)));
    const int32_t label = named.empty() ? whole_number(word).value_or(-1) : named.at(word);
    if (label < 0)
      throw Error(concat("the label is ", in_quotes(word), "; end each line with a class's number, from 0"));
    add(unquoted(trimmed(path)), label, number);
  });
}

std::vector<std::string> ImageList::add_class_folders(const fs::path& folder,
                                                      const std::vector<std::string>& extensions) {
  require_folder(folder);
  std::vector<std::string> classes;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.is_directory() && !is_stray(entry.path())) classes.push_back(entry.path().filename());
  }
  std::ranges::sort(classes);
  add_source({}, folder);
  std::vector<std::string> empty;
  for (int32_t label = 0; label < std::ssize(classes); ++label) {
    const std::vector<std::string> files = images_in(folder / classes[label], extensions);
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
  const std::vector<std::string> files = images_in(input, extensions);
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
  const fs::path& folder = sources_[entry.source].folder;
  const std::string name = paths_.substr(entry.offset, entry.length);
  const bool is_plain = std::ranges::none_of(name, [](unsigned char c) { return c == '\\' || c > 127; });
  std::error_code ignored;
  if (is_plain || fs::exists(folder / name, ignored)) return folder / name;
  for (const std::string& spelling : other_spellings(name)) {
    if (fs::exists(folder / spelling, ignored)) return folder / spelling;
  }
  return folder / name;
}

std::string ImageList::describe(int64_t index) const {
  const fs::path& list_file = sources_[entries_[index].source].list_file;
  return (list_file.empty() ? "" : concat(list_file.string(), ", line ", entries_[index].line, ": ")) +
         path(index).string();
}

}  // namespace hookline
