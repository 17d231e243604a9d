#pragma once

#include <hookline/runner/hook.h>

namespace hookline {

/// Keeps the checkpoint with the best value of the metric `save_best`, or of the first metric for "auto".
class HOOKLINE_API BestCheckpointHook : public Hook {
 public:
  explicit BestCheckpointHook(const Config& config);

  void serialize(State& state) override;
  void after_val_epoch(Runner& runner) override;
  void after_run(Runner& runner) override;
  void after_load_checkpoint(Runner& runner) override;

 private:
  Config config_;
  std::string metric_;
  std::optional<std::string> fixed_file_;
  std::optional<std::string> out_dir_;
  /// The metric that `best_` is a value of.
  std::string tracked_;
  std::optional<double> best_;
  std::string best_file_;
};

}  // namespace hookline
