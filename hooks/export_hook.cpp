#include <hookline/hooks/export_hook.h>

#include <hookline/core/json.h>
#include <hookline/formats/pth.h>
#include <hookline/optim/parameter_table.h>

namespace hookline {

ExportHook::ExportHook(const Config& config)
    : keeps_neck_and_head_(config.get("export_neck", true)),
      writes_each_epoch_(config.get("export_after_each_ckpt", false)) {
  constexpr const char* kRemedy = "only weights are exported; remove this, and convert the file in Python";
  config.require(config.get<std::string>("export_type", "raw") == "raw", "export_type", kRemedy);
  config.require(!config.get("use_jit", false), "use_jit", kRemedy);
}

void ExportHook::after_train_epoch(Runner& runner) {
  if (writes_each_epoch_) write(runner, runner.epoch() + 1);
}

void ExportHook::after_run(Runner& runner) { write(runner, runner.epoch()); }

void ExportHook::write(Runner& runner, int64_t epochs) const {
  Dict weights;
  for (const auto& [name, weight] : runner.parameters().state_dict()) {
    if (keeps_neck_and_head_ || !(name.starts_with("neck") || name.starts_with("head"))) weights.set(name, weight);
  }
  if (runner.rank() != 0) return;
  const std::filesystem::path file = runner.checkpoint_dir() / concat("epoch_", epochs, "_export.pt");
  runner.claim_file(file);
  log_info("Exporting ", file.string());
  write_pth(file, Dict{{"state_dict", weights}, {"meta", Dict{{"config", to_json(runner.config())}}}});
}

}  // namespace hookline
