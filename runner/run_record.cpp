#include <hookline/runner/run_record.h>

#include <cmath>

#include <hookline/core/metric_names.h>

namespace hookline {
namespace {

/// The checkpoint that `save_best` has written for this score, if it is among them.
const Value* find_saved_as_best(const Value& extreme, std::string metric) {
  std::ranges::replace(metric, '/', '_');
  for (const Value& file : extreme.at("checkpoints").list()) {
    if (contains(file.text(), concat("best_", metric, '_')) || file.text().ends_with(metric + "_best.pth"))
      return &file;
  }
  return nullptr;
}

}  // namespace

void RunRecord::add_scores(const Scalars& scores, int64_t epoch, int64_t iter) {
  for (const auto& [name, score] : scores) {
    for (const auto& [extremes, sign] : {std::pair{&highest_, 1}, {&lowest_, -1}}) {
      const Value* known = extremes->find(name);
      if (std::isnan(score) || (known != nullptr && sign * score <= sign * known->at("value").real())) continue;
      extremes->set(name, Dict{{"value", score}, {"epoch", epoch}, {"iter", iter}, {"checkpoints", List{}}});
    }
  }
}

void RunRecord::add_checkpoint(const std::string& file, int64_t iter) {
  for (Dict* extremes : {&highest_, &lowest_}) {
    for (auto& [name, extreme] : *extremes) {
      Dict entry = extreme.dict();
      List files = entry.at("checkpoints").list();
      std::erase(files, Value(file));  // It is about to be replaced.
      if (entry.at("iter") == Value(iter)) files.emplace_back(file);
      entry.set("checkpoints", files);
      extreme = entry;
    }
  }
}

Dict RunRecord::best(const std::filesystem::path& checkpoint_dir) const {
  const auto is_there = [&](const Value* file) {
    std::error_code ignored;
    return file != nullptr && std::filesystem::exists(checkpoint_dir / file->text(), ignored);
  };
  Dict all;
  for (const auto& [name, highest] : highest_) {
    std::optional<bool> is_greater = MetricRule().prefers_greater(name);
    const bool has_saved_highest = is_there(find_saved_as_best(highest, name));
    if (has_saved_highest || is_there(find_saved_as_best(lowest_.at(name), name))) is_greater = has_saved_highest;
    if (!is_greater) continue;
    const Value& extreme = *is_greater ? highest : lowest_.at(name);
    const Value* file = find_saved_as_best(extreme, name);
    for (const Value& other : extreme.at("checkpoints").list()) file = is_there(file) ? file : &other;
    Dict entry = extreme.dict();
    entry.erase("checkpoints");
    entry.set("checkpoint",
              is_there(file) ? Value((checkpoint_dir / file->text()).lexically_normal().string()) : Value());
    all.set(name, entry);
  }
  return all;
}

}  // namespace hookline
