#include <hookline/hooks/checkpoint_hook.h>

#include <iomanip>
#include <regex>

#include <hookline/core/paths.h>
#include <hookline/formats/safetensors.h>
#include <hookline/optim/parameter_table.h>

namespace hookline {

namespace fs = std::filesystem;

CheckpointHook::CheckpointHook(const Config& config)
    : PeriodicHook(config),
      counts_iters_(config.get_optional<bool>("by_epoch") == false),
      interval_(config.get<int64_t>("interval", -1)),
      max_kept_(config.get<int64_t>("max_keep_ckpts", -1)),
      saves_last_(config.get("save_last", true)),
      saves_optimizer_(config.get("save_optimizer", true)),
      out_dir_(get_optional_path(config, "out_dir")),
      exports_safetensors_(config.get("export_safetensors", false)),
      begin_(config.get<int64_t>("save_begin", 0)),
      meta_(config.section("meta").value().dict()) {
  config.require(begin_ >= 0, "save_begin", "must not be negative");
  for (const char* key : {"epoch", "iter"}) config.require(!meta_.contains(key), "meta", concat("must not set ", key));
  if (const auto text = config.get_optional<std::string>("filename_tmpl"); text && !config.is_probe()) {
    static const std::regex form(R"(([^{}/.][^{}/]*|)\{0?(?::(?:0(\d))?d?)?\}([^{}/]*\.pth))");
    std::smatch parts;
    config.require(text->size() < NAME_MAX && std::regex_match(*text, parts, form), "filename_tmpl",
                   "must be a file's name with one {} or {:03d}, and end in .pth");
    name_ = NameTemplate{parts[1], parts[2].matched ? std::stoi(parts[2]) : 0, parts[3]};
  }
  config.require(!contains(out_dir_.value_or(""), "://"), "out_dir", "must be a local folder");
}

void CheckpointHook::on_register(Runner& runner) {
  for (const auto& [key, value] : meta_) runner.set_meta(key, value);
  std::error_code ignored;
  if (out_dir_ && !out_dir_->empty() && !fs::equivalent(*out_dir_, runner.work_dir(), ignored)) {
    // As in mmcv, each run has a folder of its own there, named as its work folder is.
    const fs::path run_name = runner.work_dir().empty() ? "" : fs::weakly_canonical(runner.work_dir()).filename();
    runner.set_checkpoint_dir(*out_dir_ / run_name);
  }
  if (runner.checkpoint_dir().empty())
    throw ConfigError("CheckpointHook needs an out_dir, or a runner with a work_dir");
}

void CheckpointHook::after_step(Runner& runner, int64_t done, bool is_last) {
  const bool is_due = interval_ > 0 && done >= begin_ && (done - begin_) % interval_ == 0;
  if (is_due || (saves_last_ && is_last)) save(runner, done);
}

void CheckpointHook::after_run(Runner& runner) {
  if (saves_last_ && runner.has_unsaved_progress()) save(runner, std::nullopt);
  if (!exports_safetensors_) return;
  TensorMap weights;
  for (const auto& [name, weight] : runner.parameters().state_dict()) weights.set(name, weight.tensor());
  if (runner.rank() != 0) return;
  const fs::path file = runner.checkpoint_dir() / "model.safetensors";
  runner.claim_file(file);
  write_safetensors(file, weights);
}

// Joins the request of a signal, so that old files are deleted after that one too.
void CheckpointHook::before_save_checkpoint(Runner& runner) {
  if (runner.checkpoint().other.at("hookline").get("is_unscheduled") == Value(true) && !runner.error())
    save(runner, std::nullopt);
}

void CheckpointHook::save(Runner& runner, std::optional<int64_t> done) const {
  CheckpointRequest request{
      .file = runner.checkpoint_name() + ".pth", .save_optimizer = saves_optimizer_, .is_unscheduled = !done};
  if (name_ && done)
    request.file = concat(name_->prefix, std::setfill('0'), std::setw(name_->digits), *done, name_->suffix);
  // A run that skips one update after another may have diverged, and an older file may be its last good one.
  if (max_kept_ > 0 && runner.last_update().skipped_in_a_row < 2) {
    request.on_written =
        [file = runner.checkpoint_dir() / request.file, kept = max_kept_,
         name = name_.value_or(NameTemplate{runner.is_epoch_based() && !counts_iters_ ? "epoch_" : "iter_"})] {
          delete_old_checkpoints(file, name.prefix, name.suffix, kept);
        };
  }
  runner.request_checkpoint(std::move(request));
}

}  // namespace hookline
