#include <hookline/hooks/checkpoint_hook.h>

#include <charconv>
#include <map>

#include <hookline/formats/safetensors.h>
#include <hookline/optim/parameter_table.h>

namespace hookline {
namespace {

namespace fs = std::filesystem;

/// The N of `prefix` + "N.pth".
std::optional<int64_t> number_in(const std::string& name, std::string_view prefix) {
  if (!name.starts_with(prefix)) return std::nullopt;
  int64_t number = -1;
  std::from_chars(name.data() + prefix.size(), name.data() + name.size(), number);
  return name == concat(prefix, number, ".pth") ? std::optional(number) : std::nullopt;
}

/// Keeps `newest` and the `kept` - 1 files of its series before it. Later ones belong to another run, and stay.
void delete_older(const fs::path& newest, int64_t kept) {
  const std::string name = newest.filename();
  const std::string prefix = name.substr(0, name.find('_') + 1);
  std::map<int64_t, fs::path, std::greater<>> older;
  for (const fs::directory_entry& entry : fs::directory_iterator(newest.parent_path())) {
    const std::optional<int64_t> number = number_in(entry.path().filename(), prefix);
    if (number && number < number_in(name, prefix)) older.emplace(*number, entry.path());
  }
  for (const auto& [number, file] : older) {
    std::error_code problem;
    if (--kept <= 0) fs::remove(file, problem);
    if (problem) log_warning(file.string(), ": cannot be deleted: ", problem.message());
  }
}

}  // namespace

CheckpointHook::CheckpointHook(const Config& config)
    : PeriodicHook(config),
      interval_(config.get<int64_t>("interval", -1)),
      max_kept_(config.get<int64_t>("max_keep_ckpts", -1)),
      saves_last_(config.get("save_last", true)),
      saves_optimizer_(config.get("save_optimizer", true)),
      out_dir_(config.get_optional<std::string>("out_dir")),
      exports_safetensors_(config.get("export_safetensors", false)) {
  config.require(!contains(out_dir_.value_or(""), "://"), "out_dir", "must be a local folder");
}

void CheckpointHook::on_register(Runner& runner) {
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
  if ((interval_ > 0 && done % interval_ == 0) || (saves_last_ && is_last)) save(runner);
}

void CheckpointHook::after_run(Runner& runner) {
  if (saves_last_ && runner.has_unsaved_progress()) save(runner);
  if (!exports_safetensors_) return;
  TensorMap weights;
  for (const auto& [name, weight] : runner.parameters().state_dict()) weights.set(name, weight.tensor());
  if (runner.rank() == 0) write_safetensors(runner.checkpoint_dir() / "model.safetensors", weights);
}

void CheckpointHook::save(Runner& runner) const {
  CheckpointRequest request{.file = runner.checkpoint_name() + ".pth", .save_optimizer = saves_optimizer_};
  // A run that skips one update after another may have diverged, and an older file may be its last good one.
  if (max_kept_ > 0 && runner.last_update().skipped_in_a_row < 2) {
    request.on_written = [file = runner.checkpoint_dir() / request.file, kept = max_kept_] {
      delete_older(file, kept);
    };
  }
  runner.request_checkpoint(std::move(request));
}

}  // namespace hookline
