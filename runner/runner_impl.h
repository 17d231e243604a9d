#pragma once

#include <hookline/core/model.h>
#include <hookline/data/loader.h>
#include <hookline/optim/optimizer.h>
#include <hookline/optim/precision.h>
#include <hookline/runner/checkpoint/folder_lock.h>
#include <hookline/runner/checkpoint/hook_tensors.h>
#include <hookline/runner/checkpoint/previous_files.h>
#include <hookline/runner/checkpoint/writer.h>
#include <hookline/runner/event_bus.h>
#include <hookline/runner/outputs.h>

namespace hookline {

/// Stands beside the hooks' ids in what a checkpoint keeps for each rank.
inline constexpr const char* kRunnerId = "Runner";

/// All that the loops need in order to continue. It is saved whole.
struct Progress {
  void serialize(State& state) {
    state("epoch", epoch)("iter", iter)("inner_iter", inner_iter)("epoch_length", epoch_length);
    state("is_in_epoch", is_in_epoch)("phase", phase)("phase_steps", phase_steps)("val_batches", val_batches);
  }

  void finish_epoch() {
    ++epoch;
    inner_iter = 0;
    is_in_epoch = false;
  }

  /// Adapts a resumed position to the loader and loop of this run.
  void fit(int64_t length, bool by_epoch, size_t phases);

  int64_t epoch = 0;
  int64_t iter = 0;
  int64_t inner_iter = 0;
  /// 0 if only `iter` is known, and -1 if only `epoch` is, as in another trainer's checkpoint.
  int64_t epoch_length = 0;
  /// `before_train_epoch` has been emitted, and `after_train_epoch` has not.
  bool is_in_epoch = false;
  /// The workflow's current phase, and the epochs or iterations of it that are done.
  int64_t phase = 0;
  int64_t phase_steps = 0;
  /// The batches that val phases have read, since those of the iteration-based loop go on where the last one ended.
  int64_t val_batches = 0;
};

/// A validation pass in progress.
struct Validation {
  int64_t inner_iter = 0;
  int64_t length = 0;
  LogBuffer log_buffer;
  /// The current batch repeats a sample, only so that this rank keeps in step with the others.
  bool is_padding = false;
  bool is_evaluation = false;
};

/// What a run goes back to if it fails, and how it tells what it could not undo.
struct SafePoint {
  Progress progress;
  Value random_state;
  int64_t writes = 0;
  uint64_t gradients = 0;
};

/// What a resumed run remembers of its checkpoint.
struct ResumedFrom {
  std::filesystem::path file;
  /// What it has under "hookline", without the tensors. Null in another trainer's.
  Value own;
  Value classes;
  bool had_loss_scaler = false;
  bool is_exact = false;
};

/// The runner's state, shared by the files that implement it. Not part of the public API.
struct Runner::Impl {
  struct ValidationPlan {
    int64_t first_batch = 0;
    int64_t batches = 0;
    std::vector<std::shared_ptr<Metric>> metrics;
    Fallback epoch_fallback = Fallback::off;
    Fallback iter_fallback = Fallback::off;
    bool is_evaluation = false;
  };

  Impl(Runner& runner, std::shared_ptr<Model> model, RunnerOptions options);

  // ranks.cpp
  void join_ranks();
  void broadcast_buffers() const;
  void agree_on_requests();

  // loops.cpp
  void begin_run();
  void run_workflow(const std::vector<Phase>& workflow);
  bool is_long_enough() const;
  void train_epoch(Loader& loader);
  void train_on(Loader& loader);
  void train_one_iter(Loader& loader);
  void forward_and_update_masters();

  // validation.cpp
  void validate_phase(const Phase& phase);
  void validate(Loader& loader, const ValidationPlan& plan);
  void validate_batches(Loader& loader, const ValidationPlan& plan);
  void remove_padding(int64_t rows);
  void score(const std::vector<std::shared_ptr<Metric>>& scorers) const;

  // forward.cpp
  void fetch_batch(Loader& loader);
  void place_batch(Batch loaded);
  void run_model(const std::function<void()>& forward);
  void compute_losses();
  void compute_predictions();

  // saving.cpp
  /// A point between events, from which a resumed run can continue exactly.
  void reach_safe_point();
  /// `savers` are the ranks that take part.
  void save_requested(CheckpointWriter& to, const World& savers);
  void make_way_for(const CheckpointRequest& request);
  Checkpoint gather_checkpoint(const World& savers);
  Dict gather_hook_states();

  // failure.cpp
  /// It rises whenever a weight is written to, other than for the time of a validation.
  int64_t count_writes();
  void mark_safe_point();
  void fail_with(const std::exception_ptr& cause);
  bool goes_on_after(Event event, const std::string& id, const std::exception_ptr& cause);
  void go_back_to(const SafePoint& point);
  void save_after_failure();
  void say_how_to_resume(const std::filesystem::path& saved) const;

  // setup.cpp
  void describe_setup();
  /// Returns whether there are any.
  bool report_differences(const ResumedFrom& from) const;
  void settle_config(bool is_same_run);

  // weights.cpp
  WeightMismatch compare_weights(const Dict& state_dict) const;
  /// Skips those that `coming` is about to replace.
  void load_pretrained(const Dict& coming);
  void load_part(const PretrainedWeights& wanted);

  // resuming.cpp
  void resume(Checkpoint loaded, const std::filesystem::path& file);
  void restore_optimizers(const Checkpoint& loaded, const Value& own);
  void restore_rank(const Value& own);
  void restore_gradients(const Value& own, bool is_same_job);
  void restore_hook(const EventBus::NamedHook& hook);

  void log_value(std::string_view name, double value, double weight);
  bool is_sharded() const { return world->is_launched() && options.parallel.sharding != Sharding::none; }
  Pass pass(int64_t epoch, int64_t first_batch) const { return {seed, epoch, first_batch, device.is_cuda()}; }

  Runner& runner;
  RunnerOptions options;
  std::shared_ptr<World> world;
  std::string timestamp = format_now("%Y%m%d_%H%M%S");
  std::filesystem::path checkpoint_dir;
  std::vector<std::unique_ptr<FolderLock>> locks;
  std::unique_ptr<LogFile> log_file;
  std::string run_id;
  /// That of the checkpoint that it resumed from.
  Dict ancestry;
  std::unique_ptr<PreviousFiles> previous_files;
  /// The files that it took weights from.
  std::vector<std::filesystem::path> sources;

  c10::Device device;
  std::shared_ptr<Model> model;
  bool is_channels_last;
  ParameterTable parameters;
  std::shared_ptr<void> synchronized_norms;
  std::shared_ptr<Strategy> strategy = std::make_shared<Strategy>();
  Precision precision;
  std::shared_ptr<void> half_emulation;
  OrderedMap<std::shared_ptr<Optimizer>> optimizers;

  uint64_t seed;
  Progress progress;
  bool awaits_pretrained = true;
  bool has_run = false;
  bool is_in_train_iter = false;
  /// The loader whose pass is at `progress.inner_iter`, if any.
  Loader* positioned_loader = nullptr;
  /// The last that gave a batch for training.
  Loader* train_loader = nullptr;
  Validation* validation = nullptr;
  Batch batch;
  Outputs outputs;
  LogBuffer log_buffer;
  Scalars metrics;
  UpdateReport last_update;
  std::optional<std::string> stop_reason;
  std::vector<std::function<void()>> exit_callables;

  std::exception_ptr error;
  std::optional<SafePoint> safe_point;
  bool is_at_safe_point = false;
  /// In this iteration: whether `before_backward` was emitted, and whether the hook that updates is done.
  bool has_begun_backward = false;
  bool is_updated = false;
  int64_t writes_in_validation = 0;
  std::vector<int64_t> versions_before_forward;
  /// For the checkpoint after a failure: why it is not exact, and which hooks were cut short.
  std::vector<std::string> inexact;
  std::vector<std::string> missed_events;

  Dict setup;
  Value repeatable_config;
  std::optional<ResumedFrom> resumed;

  Dict meta;
  std::vector<CheckpointRequest> requested_checkpoints;
  Checkpoint* open_checkpoint = nullptr;
  int64_t saved_iter = 0;
  double saved_at = 0;
  /// Resumed states that no hook has taken yet.
  Dict unclaimed_states;
  HookTensors hook_tensors{parameters, device};
  Value resumed_random_state;

  EventBus bus{runner};
  CheckpointWriter writer{*world};  // Last: its thread may call into hooks, and ends before they do.
};

}  // namespace hookline
