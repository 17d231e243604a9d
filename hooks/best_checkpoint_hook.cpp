#include <hookline/hooks/best_checkpoint_hook.h>

#include <cmath>

#include <hookline/core/paths.h>
#include <hookline/hooks/metric_rule.h>

namespace hookline {

BestCheckpointHook::BestCheckpointHook(const Config& config)
    : config_(config),
      metric_(config.get<std::string>("save_best")),
      fixed_file_(get_optional_path(config, "filename")),
      out_dir_(get_optional_path(config, "out_dir")) {
  config.require(!contains(out_dir_.value_or(""), "://"), "out_dir", "must be a local folder");
  prefers_greater(config, metric_ == "auto" ? "accuracy" : metric_);  // So that a bad rule is found now.
}

void BestCheckpointHook::serialize(State& state) {
  const auto rule_for = [&](const std::string& metric) {
    return metric.empty() ? "" : prefers_greater(config_, metric) ? "greater" : "less";
  };
  std::string option = state.is_loading() ? "" : metric_;
  std::string rule = state.is_loading() ? "" : rule_for(tracked_);
  state("metric", tracked_)("best", best_)("file", best_file_)("save_best", option)("rule", rule);
  if (!state.is_loading() || tracked_.empty()) return;
  // Files without the option may have taken a val phase's loss for "auto".
  const bool was_auto = option.empty() ? !contains(tracked_, "loss") : option == "auto";
  if ((metric_ == "auto" ? was_auto : tracked_ == metric_) && (rule.empty() || rule == rule_for(tracked_))) return;
  config_.locate("save_best")
      .warn("the checkpoint's best is of ", tracked_, " by another setting, so a new best begins");
  tracked_ = best_file_ = "";
  best_.reset();
}

void BestCheckpointHook::after_load_checkpoint(Runner& runner) {
  const Value* messages = runner.checkpoint().meta.find("hook_msgs");  // Where mmcv keeps its best score.
  if (best_ || messages == nullptr || !messages->get("best_score").is_number()) return;
  const Value& file = messages->get("best_ckpt");  // Its name alone tells the metric.
  if (metric_ == "auto" || !file.is(Value::Kind::text) || contains(file.text(), concat("best_", metric_, '_')))
    best_ = messages->at("best_score").real();
}

void BestCheckpointHook::after_run(Runner& /*runner*/) {
  if (tracked_.empty()) config_.locate("save_best").warn("saved nothing, as the run never evaluated");
}

void BestCheckpointHook::after_val_epoch(Runner& runner) {
  const Scalars& metrics = runner.metrics();
  if (metrics.empty() || (metric_ == "auto" && !runner.is_evaluating())) return;
  if (metric_ == "auto" && !tracked_.empty() && metrics.find(tracked_) == nullptr) {
    config_.locate("save_best").warn("the evaluation no longer gives ", tracked_, ", so a new best begins");
    tracked_ = best_file_ = "";
    best_.reset();
  }
  if (tracked_.empty()) {
    const std::string& first = metric_ == "auto" ? metrics.begin()->first : metric_;
    prefers_greater(config_, first);  // Throws unless the rule is known.
    tracked_ = first;
  }
  const double* score = metrics.find(tracked_);
  if (score == nullptr && !best_) {
    config_.locate("save_best").warn("this validation has no such metric; ", suggest(tracked_, metrics.keys()));
  }
  if (score == nullptr || std::isnan(*score)) return;
  const bool wants_greater = prefers_greater(config_, tracked_);
  if (best_ && (wants_greater ? *score <= *best_ : *score >= *best_)) return;

  std::string file = fixed_file_.value_or(concat("best_", tracked_, '_', runner.checkpoint_name(), ".pth"));
  std::ranges::replace(file, '/', '_');
  std::filesystem::path folder = runner.checkpoint_dir();
  if (out_dir_ && !out_dir_->empty()) {
    // As in mmcv, each run has a folder of its own there, named as its work folder is.
    folder = std::filesystem::absolute(*out_dir_) / std::filesystem::weakly_canonical(runner.work_dir()).filename();
    std::filesystem::create_directories(folder);
  }
  if (!best_ && runner.rank() == 0) runner.claim_file(folder / file);  // It may be another metric's.
  best_ = *score;
  // The name may come from a checkpoint, so it is trusted only as far as it looks like one of ours.
  const bool replaces = best_file_.starts_with("best_") && !contains(best_file_, "/") && best_file_ != file;
  const std::filesystem::path replaced = replaces ? folder / best_file_ : "";
  best_file_ = file;
  log_info("The best ", tracked_, " so far is ", format_fixed(*score, 4));
  runner.request_checkpoint({.file = folder == runner.checkpoint_dir() ? std::filesystem::path(file) : folder / file,
                             .is_latest = false,
                             .on_written = [replaced] {
                               std::error_code ignored;
                               std::filesystem::remove(replaced, ignored);
                             }});
}

}  // namespace hookline
