#include <hookline/runner/checkpoint.h>

#include <algorithm>
#include <tuple>

#include <hookline/formats/pth.h>

namespace hookline {
namespace {

namespace fs = std::filesystem;

double number_or_zero(const Value& value) { return value.is_number() ? value.real() : 0; }

}  // namespace

Value Checkpoint::to_value() const {
  Dict root{{"meta", meta}, {"state_dict", state_dict}};
  if (!optimizer.is_null()) root.set("optimizer", optimizer);
  for (const auto& [key, value] : other) root.set(key, value);
  return root;
}

std::vector<fs::path> list_checkpoints(const fs::path& folder, std::vector<std::string>& damaged) {
  // The time comes from inside the file, since copying a folder changes its files' own. Other trainers' files have
  // none, so they rank below ours and by their progress.
  std::vector<std::tuple<double, double, double, bool, fs::path>> ranked;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    const bool is_alias =
        entry.is_symlink() && fs::equivalent(fs::weakly_canonical(entry).parent_path(), folder, ignored);
    if (entry.path().extension() != ".pth" || name.starts_with('.') || is_alias) continue;
    const bool is_periodic = name.starts_with("epoch_") || name.starts_with("iter_");
    try {
      const Value root = read_pth(entry, Tensors::skip);
      const Value& meta = root.get("meta");
      if (!meta.get("iter").is_number()) continue;
      ranked.emplace_back(number_or_zero(root.get("hookline").get("saved_at")), meta.at("iter").real(),
                          number_or_zero(meta.get("epoch")), is_periodic, entry.path());
    } catch (const Error& error) {
      if (is_periodic || name.starts_with("best_") || name == "latest.pth") damaged.emplace_back(error.what());
    }
  }
  std::ranges::sort(ranked, std::greater());
  std::vector<fs::path> files;
  files.reserve(ranked.size());
  for (const auto& candidate : ranked) files.push_back(std::get<fs::path>(candidate));
  return files;
}

}  // namespace hookline
