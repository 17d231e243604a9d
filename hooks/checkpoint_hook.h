#pragma once

#include <hookline/hooks/periodic_hook.h>

namespace hookline {

/// Saves a checkpoint every `interval` epochs or iterations and at the end, and deletes old ones.
class HOOKLINE_API CheckpointHook : public PeriodicHook {
 public:
  explicit CheckpointHook(const Config& config = {});

  void on_register(Runner& runner) override;
  void after_run(Runner& runner) override;
  void before_save_checkpoint(Runner& runner) override;

 protected:
  void after_step(Runner& runner, int64_t done, bool is_last) override;

 private:
  /// `filename_tmpl`, around its number.
  struct NameTemplate {
    std::string prefix;
    int digits = 0;
    std::string suffix = ".pth";
  };

  /// `done` counts the steps of a scheduled checkpoint, and is empty for any other.
  void save(Runner& runner, std::optional<int64_t> done) const;

  bool counts_iters_;
  int64_t interval_;
  int64_t max_kept_;
  bool saves_last_;
  bool saves_optimizer_;
  std::optional<std::string> out_dir_;
  bool exports_safetensors_;
  int64_t begin_;
  Dict meta_;
  std::optional<NameTemplate> name_;
};

}  // namespace hookline
