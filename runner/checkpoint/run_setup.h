#pragma once

#include <hookline/runner/checkpoint/previous_files.h>
#include <hookline/runner/event_bus.h>
#include <hookline/runner/prepared_model.h>

namespace hookline {

/// What a resumed run remembers of its checkpoint.
struct ResumedFrom {
  std::filesystem::path file;
  /// What it has under "hookline", without the tensors. Null in another trainer's.
  Value own;
  Value classes;
  bool had_loss_scaler = false;
  bool is_exact = false;
};

/// What decides a run's result besides its state, and how a resumed run differs in that from the one that saved.
class RunSetup {
 public:
  explicit RunSetup(const RunnerOptions& options) : options_(options) {}

  void add(const std::string& key, const Value& value) { setup_.set(key, value); }
  void set_meta(const std::string& key, const Value& value) { meta_.set(key, value); }

  /// At the start of the run.
  void describe(PreparedModel& model, const EventBus& bus, int ranks);
  /// Returns whether there are any.
  bool report_differences(const ResumedFrom& from, bool is_mixed_precision) const;
  void settle_config(uint64_t seed, const std::optional<ResumedFrom>& resumed, bool is_same_run,
                     const PreviousFiles& previous_files);

  const Dict& setup() const { return setup_; }
  const Dict& meta() const { return meta_; }
  const Value& repeatable_config() const { return repeatable_config_; }

 private:
  const RunnerOptions& options_;
  Dict setup_;
  Dict meta_;
  Value repeatable_config_;
};

}  // namespace hookline
