#include <hookline/hooks/best_checkpoint_hook.h>

#include <array>
#include <cmath>

namespace hookline {

BestCheckpointHook::BestCheckpointHook(const Config& config)
    : config_(config),
      metric_(config.get<std::string>("save_best")),
      rule_(config.with_default("rule", "auto").choice("rule", {"auto", "greater", "less"})) {
  if (metric_ != "auto" && !config.is_probe()) prefers_greater(metric_);
}

bool BestCheckpointHook::prefers_greater(const std::string& metric) const {
  if (rule_ != "auto") return rule_ == "greater";
  constexpr std::array kGreater{"acc", "top", "ar@", "auc", "precision", "map", "mdice", "miou"};
  if (std::ranges::any_of(kGreater, [&](const char* piece) { return contains(to_lower(metric), piece); })) return true;
  config_.require(contains(to_lower(metric), "loss"), "rule",
                  concat("cannot tell which way ", in_quotes(metric), " improves; set it to \"greater\" or \"less\""));
  return false;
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
  if (best_ && (prefers_greater(tracked_) ? *score <= *best_ : *score >= *best_)) return;

  best_ = *score;
  std::string file = concat("best_", tracked_, '_', runner.checkpoint_name(), ".pth");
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
