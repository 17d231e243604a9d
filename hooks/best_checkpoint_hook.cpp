#include <hookline/hooks/best_checkpoint_hook.h>

#include <cmath>

#include <hookline/hooks/metric_rule.h>

namespace hookline {

BestCheckpointHook::BestCheckpointHook(const Config& config)
    : config_(config),
      metric_(config.get<std::string>("save_best")),
      fixed_file_(config.get_optional<std::string>("filename")) {
  prefers_greater(config, metric_ == "auto" ? "accuracy" : metric_);  // So that a bad rule is found now.
}

void BestCheckpointHook::serialize(State& state) {
  state("metric", tracked_)("best", best_)("file", best_file_);
  if (metric_ == "auto" || tracked_ == metric_ || !state.is_loading()) return;
  tracked_ = best_file_ = "";
  best_.reset();
}

void BestCheckpointHook::after_load_checkpoint(Runner& runner) {
  const Value* messages = runner.checkpoint().meta.find("hook_msgs");  // Where mmcv keeps its best score.
  if (!best_ && messages != nullptr && messages->get("best_score").is_number())
    best_ = messages->at("best_score").real();
}

void BestCheckpointHook::after_run(Runner& /*runner*/) {
  if (tracked_.empty()) log_warning(config_.where("save_best"), ": saved nothing, as the run never evaluated");
}

void BestCheckpointHook::after_val_epoch(Runner& runner) {
  const Scalars& metrics = runner.metrics();
  if (metrics.empty()) return;
  if (tracked_.empty()) tracked_ = metric_ == "auto" ? metrics.begin()->first : metric_;
  const double* score = metrics.find(tracked_);
  if (score == nullptr && !best_) {
    log_warning(config_.where("save_best"), ": this validation has no such metric; ",
                suggest(tracked_, metrics.keys()));
  }
  if (score == nullptr || std::isnan(*score)) return;
  if (best_ && (prefers_greater(config_, tracked_) ? *score <= *best_ : *score >= *best_)) return;

  best_ = *score;
  std::string file = fixed_file_.value_or(concat("best_", tracked_, '_', runner.checkpoint_name(), ".pth"));
  std::ranges::replace(file, '/', '_');
  // The name may come from a checkpoint, so it is trusted only as far as it looks like one of ours.
  const bool replaces = best_file_.starts_with("best_") && !contains(best_file_, "/") && best_file_ != file;
  const std::filesystem::path replaced = replaces ? runner.checkpoint_dir() / best_file_ : "";
  best_file_ = file;
  log_info("The best ", tracked_, " so far is ", format_fixed(*score, 4));
  runner.request_checkpoint({.file = file, .is_latest = false, .on_written = [replaced] {
                               std::error_code ignored;
                               std::filesystem::remove(replaced, ignored);
                             }});
}

}  // namespace hookline
