#include <hookline/runner/checkpoint/previous_files.h>

#include <algorithm>
#include <regex>

#include <hookline/core/log.h>
#include <hookline/runner/checkpoint/ancestry.h>

namespace hookline {
namespace {

namespace fs = std::filesystem;

/// A link counts, even a broken one.
bool is_taken(const fs::path& file) {
  std::error_code ignored;
  return fs::is_symlink(file, ignored) || fs::is_regular_file(file, ignored);
}

fs::path spelled_once(const fs::path& file) { return fs::absolute(file).lexically_normal(); }

bool is_same_file(const fs::path& one, const fs::path& other) {
  std::error_code ignored;
  return fs::equivalent(one, other, ignored);
}

std::vector<fs::path> files_named(const fs::path& folder, const char* pattern) {
  const std::regex wanted(pattern);
  std::vector<fs::path> files;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (is_taken(entry) && std::regex_match(entry.path().filename().string(), wanted)) files.push_back(entry);
  }
  return files;
}

/// Files with other names may be the user's, and stay unless they are in the way.
std::vector<fs::path> checkpoints_in(const fs::path& folder) {
  // What latest.pth leads to shows a `filename_tmpl`.
  std::error_code ignored;
  const std::string newest = fs::read_symlink(folder / "latest.pth", ignored);
  const std::string escaped = std::regex_replace(newest, std::regex(R"([\^$.|?*+()\[\]{}\\])"), R"(\$&)");
  const std::string series = std::regex_replace(escaped, std::regex(R"(\d+(\D*)$)"), R"(\d+$1)");
  const std::string usual = R"(((best_.*_)?(epoch|iter)_\d+|.*Evaluator_.*_best|latest)\.pth)";
  return files_named(folder, (series == escaped ? usual : concat(usual, '|', series)).c_str());
}

std::vector<fs::path> files_of_other_runs(const fs::path& folder, const Dict& ancestry) {
  std::vector<fs::path> files = checkpoints_in(folder);
  if (ancestry.empty()) {
    std::ranges::copy(files_named(folder, R"(epoch_\d+_export\.pt)"), std::back_inserter(files));
  } else {
    std::erase_if(files, [&](const fs::path& file) { return is_ancestor(file, ancestry); });
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace

std::vector<fs::path> previous_folders(const fs::path& folder) {
  std::vector<fs::path> found;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder.empty() ? "." : folder, ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("previous_") && entry.is_directory(ignored)) found.push_back(folder / name);
  }
  std::ranges::sort(found, std::greater());
  return found;
}

fs::path find_moved(const fs::path& file) {
  if (is_taken(file) || file.filename() == "latest.pth") return file;
  for (const fs::path& folder : previous_folders(file.parent_path())) {
    if (!is_taken(folder / file.filename())) continue;
    log_warning(file.string(), ": has been moved, so this run takes ", (folder / file.filename()).string());
    return folder / file.filename();
  }
  return file;
}

bool is_kept_as_previous(const fs::path& file) {
  return std::ranges::any_of(previous_folders(file.parent_path()),
                             [&](const fs::path& folder) { return is_same_file(file, folder / file.filename()); });
}

fs::path PreviousFiles::set_aside(const fs::path& file, bool leaves_a_copy) {
  const fs::path folder = file.parent_path() / folder_name_;
  fs::path target = folder / file.filename();
  while (is_taken(target)) target.replace_filename("previous_" + target.filename().string());
  std::error_code problem;
  fs::create_directory(folder, problem);
  if (fs::is_symlink(file)) {
    // A relative link is made anew, unless its target moves along.
    const fs::path to = fs::read_symlink(file);
    const bool stays_right = to.is_absolute() || is_taken(folder / to);
    fs::create_symlink(stays_right ? to : ".." / to, target, problem);
    if (!problem && !leaves_a_copy) fs::remove(file, problem);
  } else if (leaves_a_copy) {
    fs::create_hard_link(file, target, problem);
    if (problem) fs::copy_file(file, target, problem);
  } else {
    fs::rename(file, target, problem);
  }
  if (!problem) return target;
  throw Error(concat(file.string(), ": is another run's, and cannot be moved to ", folder.string(), ": ",
                     problem.message(), "; choose another --work-dir"));
}

void PreviousFiles::clear(const fs::path& folder, const Dict& ancestry, const std::vector<fs::path>& sources) {
  std::vector<fs::path> files = files_of_other_runs(folder, ancestry);
  if (files.empty()) return;
  std::ranges::stable_partition(files, [](const fs::path& file) { return !fs::is_symlink(file); });
  std::vector<std::string> names;
  for (const fs::path& file : files) {
    const bool is_source = std::ranges::any_of(sources, [&](const fs::path& read) { return is_same_file(read, file); });
    const fs::path target = set_aside(file, is_source);
    if (is_source) {
      claimed_.insert(spelled_once(file));
      copies_.emplace_back(file, target);
    }
    names.push_back(file.filename());
  }
  // A resume that branches off shares these with the other run, and may prune or replace them.
  if (!ancestry.empty()) {
    for (const fs::path& file : checkpoints_in(folder)) {
      if (!fs::is_symlink(file)) set_aside(file, /*leaves_a_copy=*/true);
    }
  }
  log_warning(
      "Moved another run's files to ", (folder / folder_name_).string(), ": ", join(names, ", ", 6),
      ancestry.empty() ? "; this run starts afresh, and --resume-from with one of those continues that one" : "");
}

void PreviousFiles::claim(const fs::path& file) {
  if (claimed_.insert(spelled_once(file)).second && is_taken(file))
    log_warning("Moved the earlier ", file.string(), " to ", set_aside(file, /*leaves_a_copy=*/false).string());
}

void PreviousFiles::release(const fs::path& file) { claimed_.erase(spelled_once(file)); }

fs::path PreviousFiles::lasting_path(const fs::path& source) const {
  for (const auto& [original, copy] : copies_) {
    if (is_same_file(source, original)) return copy;
  }
  return source;
}

}  // namespace hookline
