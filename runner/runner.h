#pragma once

#include <chrono>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <hookline/core/value.h>
#include <hookline/parallel/strategy.h>
#include <hookline/parallel/world.h>
#include <hookline/runner/checkpoint.h>
#include <hookline/runner/event.h>
#include <hookline/runner/log_buffer.h>
#include <hookline/runner/priority.h>

namespace c10 {
struct Device;
}  // namespace c10

namespace hookline {

class Hook;
class Loader;
class Metric;
class Model;
class Optimizer;
class ParameterTable;
struct Outputs;
struct Precision;

/// How long to train, which also chooses between the epoch-based and the iteration-based loop.
struct RunLength {
  static RunLength epochs(int64_t count) { return {count, true}; }
  static RunLength iters(int64_t count) { return {count, false}; }

  int64_t count = 1;
  bool by_epoch = true;
};

/// How an iteration's batch is split, so that it fits into memory. By default it is not.
struct MicroBatch {
  /// The most samples in one forward pass.
  int64_t size = 0;
  /// Starts with the whole batch, and halves the size whenever some rank runs out of memory.
  bool is_auto = false;
};

/// Random number generators beside LibTorch's, such as Python's. They are seeded, saved and restored along with those.
class HOOKLINE_API Generators {
 public:
  virtual ~Generators() = default;

  virtual void seed(uint64_t seed) = 0;
  /// It is asked for before every iteration.
  virtual Value get_state() const = 0;
  virtual void set_state(const Value& state) = 0;
};

struct RunnerOptions {
  RunLength length;
  /// For logs and checkpoints. Without one, nothing is written.
  std::filesystem::path work_dir = {};
  /// "auto", "cpu", "cuda" or "cuda:N".
  std::string device = "auto";
  /// For the order and the augmentation of the data. The default is the seed of LibTorch's generator.
  std::optional<uint64_t> seed = {};
  /// The default is what the model prefers.
  std::optional<bool> channels_last = {};
  /// Tells the C library to keep freed memory for reuse, and replaces LibTorch's allocator, for the whole process. It
  /// saves page faults in every step. The command turns it on.
  bool keep_freed_memory = false;
  /// Kept in checkpoints, so that a resumed run can say what has changed.
  Value config = {};
  /// The job that this process is a rank of. The default is a lone process.
  std::shared_ptr<World> world = {};
  ParallelOptions parallel = {};
  MicroBatch micro_batch = {};
  std::shared_ptr<Generators> generators = {};
  /// When the runner ends, the model gets its weights back in their own precision, and in full. After a failure, shards
  /// cannot be gathered.
  bool restores_model = false;
};

enum class MissingWeights : uint8_t { warn, refuse };

enum class Mode : uint8_t { train, val };

/// One entry of a workflow: so many epochs or iterations of one mode.
struct Phase {
  Mode mode;
  int64_t count;
  std::shared_ptr<Loader> loader;
};

/// Gradient accumulation: how the hook that updates groups the iterations.
struct Accumulation {
  int64_t steps = 1;
  /// Whether the run's last iteration updates in any case.
  bool flushes_last = false;
};

enum class Skip : uint8_t { no, non_finite_loss, non_finite_gradient };

/// How the last update went.
struct UpdateReport {
  bool skipped() const { return skip != Skip::no; }
  /// "" if it was not skipped.
  std::string reason() const {
    if (skip == Skip::no) return "";
    return skip == Skip::non_finite_loss ? "non-finite loss" : "non-finite gradient";
  }

  Skip skip = Skip::no;
  /// Unscaled, before clipping. NaN if there was no backward pass.
  double grad_norm = 0;
  double loss_scale = 1;
  /// This one included.
  int64_t skipped_in_a_row = 0;
};

/// A stretch of a run's time: one hook in one event, a forward pass, or a wait for data.
struct Span {
  using Clock = std::chrono::steady_clock;

  std::string name;
  /// The event, or "runner".
  std::string category;
  Clock::time_point begin;
  Clock::time_point end;
};

/// Removes a hook or a callable, at once, even during an event. Dropping the handle removes nothing.
class HookHandle {
 public:
  HookHandle() = default;
  explicit HookHandle(std::function<void()> remove) : remove_(std::move(remove)) {}

  void remove() const {
    if (remove_) remove_();
  }

 private:
  std::function<void()> remove_;
};

/// Runs forward passes and emits events. Everything else, the backward pass included, is done by hooks.
/// Use it from one thread.
class HOOKLINE_API Runner {
 public:
  /// Moves the model to the device, records its parameters, and claims the work folder. In a job it also checks that
  /// the ranks agree, gives all of them rank 0's weights and seed, and leaves the log to rank 0.
  Runner(std::shared_ptr<Model> model, RunnerOptions options);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner();

  // Setting up. Resume last.

  /// With several optimizers, each needs a name.
  void add_optimizer(std::shared_ptr<Optimizer> optimizer, const std::string& name = "");
  /// The hook's state is saved under `id`, by default the name of its class.
  HookHandle register_hook(std::shared_ptr<Hook> hook, std::optional<Priority> priority = {}, std::string id = "");
  HookHandle on(Event event, Priority priority, std::function<void(Runner&)> callable);
  /// Casts the weights if the precision asks for it. It can be set once, before the run.
  void set_precision(const Precision& precision);
  void set_checkpoint_dir(const std::filesystem::path& folder);
  /// Every checkpoint's `meta` gets it.
  void set_meta(const std::string& key, const Value& value);
  /// Something that decides the result, and that the config does not show. A resume reports it if it has changed.
  void add_to_setup(const std::string& key, const Value& value);
  /// Called when `run` ends, however it does, once the last checkpoint is on disk or has failed. See `error()`.
  void at_exit(std::function<void()> callable);
  /// Called after `before_run`, once a resumed run's generators are restored: for work that the saved run still owed.
  void at_start(std::function<void()> callable);
  /// Called with a checkpoint that is to be resumed, before any of it is loaded: for a hook that adds to the model,
  /// or changes what is loaded.
  void at_resume(std::function<void(Checkpoint&)> callable);
  /// Loads what the model names as `pretrained`. The run does so at its start, unless it is resumed or this was called.
  void load_pretrained();
  /// Loads weights only, from a file or a URL, and returns the file's `meta`. It throws if no key matches.
  Dict load_weights(const std::filesystem::path& file, MissingWeights missing = MissingWeights::warn);
  /// Continues from a checkpoint. Throws if it is damaged or belongs to another model.
  void resume(const std::filesystem::path& file);
  /// Resumes from the newest sound checkpoint in the checkpoint folder. Returns false if there are none at all, and
  /// throws if there are only damaged ones.
  bool auto_resume();

  // Running.

  void run(std::shared_ptr<Loader> train);
  /// Goes round the phases until the run is long enough. It first moves other runs' checkpoints out of the way. If it
  /// fails, it saves the last consistent state before it throws.
  void run(std::vector<Phase> workflow);
  /// For a program that fails before it gets to `run`: results.json says so, as it does for a run that fails.
  void report_failed_start(const std::exception_ptr& error);
  /// One pass in val mode, which a hook may start inside another event. It emits the val events without their
  /// fallback events. Without metrics, it averages the model's losses.
  Scalars evaluate(Loader& loader, const std::vector<std::shared_ptr<Metric>>& metrics = {});

  /// What the model predicts for a batch, in val mode and without events.
  at::Tensor predict(OrderedMap<at::Tensor> batch);

  /// For a hook after an epoch or an iteration: forward passes in training mode over the epoch's first batches, without
  /// gradients, events or logs. They go on while `after_each` returns true.
  void forward_without_grad(const std::function<bool()>& after_each);

  // Where the run is. Counters start at 0 and advance after the after_* event.

  int64_t epoch() const;
  /// Training iterations since the start of the run.
  int64_t iter() const;
  /// Batches since the start of the current pass, be it for training or validation.
  int64_t inner_iter() const;
  /// Batches in the current pass.
  int64_t epoch_length() const;
  int64_t max_epochs() const;
  int64_t max_iters() const;
  /// Updates since the start of the run, skipped ones included, and how many it will have made at its end.
  int64_t num_updates() const;
  int64_t max_updates() const;
  const Accumulation& accumulation() const;
  bool is_epoch_based() const;
  Mode mode() const;
  /// Whether `evaluate` is running. A val phase of the workflow is no evaluation.
  bool is_evaluating() const;
  int rank() const;
  int world_size() const;
  uint64_t seed() const;
  /// "epoch 2, iteration 57", counted from 1 as the logs count.
  std::string position() const;
  /// The "epoch_N" or "iter_N" of a checkpoint that is requested now.
  std::string checkpoint_name() const;
  const std::filesystem::path& work_dir() const;
  const std::filesystem::path& checkpoint_dir() const;
  /// The start of the run, as in the names of its log files.
  const std::string& timestamp() const;
  /// As in RunnerOptions.
  const Value& config() const;
  /// Once the run has started: that config with the seed, `load_from` and `resume_from` that repeat the whole run.
  const Value& repeatable_config() const;
  /// Who handles each event, in order.
  std::string describe_hooks() const;

  // What it is working on. These need the headers of the types that they return.

  Model& model();
  c10::Device device() const;
  const Precision& precision() const;
  ParameterTable& parameters();
  const World& world() const;
  Strategy& strategy();
  /// Undefined if the parameter has none. Under FSDP it is gathered, so every rank must ask for it.
  at::Tensor gradient(std::string_view parameter);
  /// On the device. A hook may change it in `before_train_iter` and `before_val_iter`.
  OrderedMap<at::Tensor>& batch();
  Outputs& outputs();
  /// The name may be left out if there is only one.
  Optimizer& optimizer(std::string_view name = "");
  const OrderedMap<std::shared_ptr<Optimizer>>& optimizers() const;

  // What it has found. On a GPU, `loss` and `last_update` wait for it.

  /// The total loss of the current batch, on this rank.
  double loss() const;
  /// The results of the last validation or evaluation.
  const Scalars& metrics() const;
  const UpdateReport& last_update() const;
  /// In `before_save_checkpoint` and `after_load_checkpoint`.
  Checkpoint& checkpoint();
  /// Set once the run has failed.
  std::exception_ptr error() const;
  /// Set once a stop has been requested.
  const std::optional<std::string>& stop_reason() const;
  /// Whether that reason is a signal.
  bool is_interrupted() const;
  /// Whether the checkpoint folder lacks a checkpoint of where the run is.
  bool has_unsaved_progress() const;

  // Steering it.

  /// One rate for each group.
  std::vector<double> current_lr(std::string_view optimizer = "") const;
  void set_lr(const std::vector<double>& rates, std::string_view optimizer = "");
  /// Gives every group the same rate.
  void set_lr(double rate, std::string_view optimizer = "");
  /// Adds the mean of `term` to the loss, and logs it under `name`. Call it in `before_backward`.
  void add_loss(const std::string& name, const at::Tensor& term);
  /// In training, loggers show its average. In validation, its average joins the metrics.
  void log_scalar(std::string_view name, double value);
  /// That of training. Validation's averages arrive in `metrics()`.
  LogBuffer& log_buffer();
  /// The current iteration is finished, and so is the epoch if that was its last. One rank's request stops all.
  void request_stop(const std::string& reason);
  /// It is written in the background, once the current iteration or epoch event has reached every hook.
  /// One rank's request is enough.
  void request_checkpoint(CheckpointRequest request = {});
  /// For a hook that is about to write a file. If another run has left one there, moves it aside and says where.
  void claim_file(const std::filesystem::path& file);

  /// Tells `observer` of each span as it ends. Null stops that. A GPU may still be working when a span ends.
  void trace(std::function<void(const Span&)> observer);
  /// For code that reads a GPU's results, such as `last_update()`, and can do so an iteration late. It runs once the
  /// next forward pass is queued, or before anything is logged, saved or evaluated. On a CPU it runs at once.
  void defer(std::function<void()> read);
  /// Runs those now, in order.
  void run_deferred();
  /// Hands back the memory that is kept for reuse, on the host and on the device.
  void release_cached_memory() const;

  // For hooks that do the update themselves.

  /// Call it before the run, for the schedules that count updates.
  void set_accumulation(const Accumulation& accumulation);
  /// Runs the model on the current batch again, and replaces `outputs()`.
  void forward();
  /// The loss itself, or if it is a constant, one whose backward pass gives no gradient and keeps the ranks in step.
  /// `outputs().loss` has been through this.
  at::Tensor with_graph(const at::Tensor& loss);
  void emit(Event event);
  bool has_listeners(Event event) const;
  bool is_emitting(Event event) const;
  /// Records the report, and emits `after_optimizer_step`.
  void report_update(const UpdateReport& report);
  /// The same for an update that a GPU is still at. `outcome` is deferred.
  void report_queued_update(std::function<UpdateReport()> outcome);
  /// With `micro_batch`, the backward passes run before `after_train_iter`, and only `outputs().loss` leads to their
  /// gradient. They need the loss scale beforehand.
  bool has_micro_batches() const;
  void set_loss_scale(double scale);

  HOOKLINE_RELEASED_NAMES_OF_RUNNER

 private:
  struct Impl;

  void resume_from(Checkpoint loaded, const std::filesystem::path& file);
  void begin_run();

  std::unique_ptr<Impl> impl_;
};

}  // namespace hookline
