#include <hookline/data/vision/datasets/folder_tree.h>

#include <algorithm>
#include <memory>
#include <utf8proc.h>

#include <hookline/core/error.h>
#include <hookline/core/log.h>
#include <hookline/core/paths.h>

namespace hookline {
namespace {

namespace fs = std::filesystem;

/// Such as .DS_Store, the ._ copies that macOS leaves in archives, and .ipynb_checkpoints.
bool is_stray(const fs::path& name) { return name.native().starts_with('.') || name == "__MACOSX" || name == "@eaDir"; }

/// Whether a link leads to a folder that is read anyway, or to one that holds such a folder.
bool leads_back(const fs::path& link, const std::vector<fs::path>& targets) {
  const fs::path target = fs::canonical(link);
  const auto overlaps = [&](const fs::path& read) {
    const auto [rest, rest_of_read] = std::ranges::mismatch(target, read);
    return rest == target.end() || (rest_of_read == read.end() && std::none_of(rest, target.end(), is_stray));
  };
  if (std::ranges::none_of(targets, overlaps)) return false;
  log_warning(link.string(), ": is skipped, as it links back to ", target.string());
  return true;
}

bool is_folder(const fs::directory_entry& entry) {
  std::error_code broken_link;
  return entry.is_directory(broken_link);
}

fs::directory_iterator entries_of(const fs::path& folder) {
  std::error_code problem;
  fs::directory_iterator entries(folder, problem);
  if (problem)
    throw Error(concat(folder.string(), ": cannot be read: ", problem.message(), "; allow that, or move it away"));
  return entries;
}

}  // namespace

FolderTree::FolderTree(const fs::path& root, const std::vector<std::string>& extensions) : root_(root) {
  for (const std::string& extension : extensions) extensions_.push_back(to_lower(extension));
}

std::vector<std::string> FolderTree::subfolders() const {
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : entries_of(root_)) {
    if (!is_folder(entry) || is_stray(entry.path().filename())) continue;
    if (!entry.is_symlink() || !leads_back(entry, {fs::canonical(root_)})) names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

std::vector<std::string> FolderTree::images_in(const std::string& subfolder) const {
  std::vector<std::string> files;
  add_images(root_ / subfolder, "", {fs::canonical(root_), fs::canonical(root_ / subfolder)}, files);
  std::ranges::sort(files);
  return files;
}

void FolderTree::add_images(const fs::path& folder, const std::string& prefix, const Targets& targets,
                            std::vector<std::string>& files) const {
  for (const fs::directory_entry& entry : entries_of(folder)) {
    const fs::path name = entry.path().filename();
    if (is_stray(name)) continue;
    if (!is_folder(entry)) {
      const std::string lower = to_lower(name.native());
      if (std::ranges::any_of(extensions_, [&](const std::string& ending) { return lower.ends_with(ending); }))
        files.push_back(prefix + name.native());
    } else if (!entry.is_symlink()) {
      add_images(entry, prefix + name.native() + '/', targets, files);
    } else if (!leads_back(entry, targets)) {
      Targets further = targets;
      further.push_back(fs::canonical(entry));
      add_images(entry, prefix + name.native() + '/', further, files);
    }
  }
}

fs::path find_in(const fs::path& folder, const std::string& name) {
  const bool is_plain = std::ranges::none_of(name, [](unsigned char c) { return c == '\\' || c == '~' || c > 127; });
  std::error_code ignored;
  if (is_plain || fs::exists(folder / name, ignored)) return folder / name;
  std::string slashed = name;
  std::ranges::replace(slashed, '\\', '/');
  std::vector<std::string> spellings{expand_user(slashed)};
  for (const auto normalize : {utf8proc_NFC, utf8proc_NFD}) {
    const std::unique_ptr<uint8_t, void (*)(void*)> text(
        normalize(reinterpret_cast<const uint8_t*>(spellings.front().c_str())), std::free);
    if (text) spellings.emplace_back(reinterpret_cast<const char*>(text.get()));
  }
  for (const std::string& spelling : spellings) {
    if (fs::exists(folder / spelling, ignored)) return folder / spelling;
  }
  return folder / name;
}

void require_folder(const fs::path& folder) {
  if (!fs::is_directory(folder))
    throw Error(fs::absolute(folder / ".").parent_path().string() + " is no folder; correct the path");
}

bool is_file_in(const fs::path& folder, const std::string& name) {
  std::error_code ignored;
  return fs::is_regular_file(find_in(folder, name), ignored);
}

}  // namespace hookline
