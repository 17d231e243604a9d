#include <hookline/runner/checkpoint.h>

#include <algorithm>
#include <tuple>

#include <hookline/formats/pth.h>

namespace hookline {
namespace {

namespace fs = std::filesystem;

bool has_tensors(const Value& value) {
  return value.is(Value::Kind::dict) &&
         std::ranges::any_of(value.dict(), [](const Dict::Item& item) { return item.second.is(Value::Kind::tensor); });
}

/// DataParallel and DistributedDataParallel put this before every name.
Dict without_wrapper_prefix(const Dict& weights) {
  constexpr std::string_view kPrefix = "module.";
  if (!std::ranges::all_of(weights, [&](const Dict::Item& item) { return item.first.starts_with(kPrefix); }))
    return weights;
  Dict stripped;
  for (const auto& [name, weight] : weights) stripped.set(name.substr(kPrefix.size()), weight);
  return stripped;
}

double number_or_zero(const Value& value) { return value.is_number() ? value.real() : 0; }

}  // namespace

Checkpoint Checkpoint::read(const fs::path& file) {
  const Value root = read_pth(file);
  for (const char* key : {"state_dict", "model", "model_state_dict"}) {
    if (!has_tensors(root.get(key))) continue;
    const Dict& weights = root.at(key).dict();
    // Our own names are the model's, even if it has a child called "module".
    Checkpoint checkpoint{.state_dict = root.get("hookline").is_null() ? without_wrapper_prefix(weights) : weights,
                          .optimizer = root.get("optimizer"),
                          .other = root.dict()};
    if (root.get("meta").is(Value::Kind::dict)) checkpoint.meta = root.at("meta").dict();
    for (const char* taken : {key, "meta", "optimizer"}) checkpoint.other.erase(taken);
    return checkpoint;
  }
  if (has_tensors(root)) return {.state_dict = without_wrapper_prefix(root.dict())};
  throw Error(concat(file.string(),
                     ": holds no weights at its top or under \"state_dict\"; if it is a whole pickled "
                     "model, save model.state_dict() instead"));
}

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
