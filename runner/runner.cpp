// The facade: it owns the objects that do the work, and passes calls on to them.

#include <hookline/runner/runner.h>

#include <cmath>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <ATen/Parallel.h>

#include <hookline/core/scope_exit.h>
#include <hookline/parallel/signals.h>
#include <hookline/runner/checkpoint/resumer.h>
#include <hookline/runner/checkpoint/weight_loader.h>
#include <hookline/runner/heap.h>
#include <hookline/runner/rank_values.h>
#include <hookline/runner/ranks.h>
#include <hookline/runner/results_file.h>
#include <hookline/runner/train_loop.h>

namespace hookline {
namespace {

/// From Ampere on, a GPU may round the inputs of fp32 products to 10 bits of mantissa.
std::string describe_tf32(c10::Device device) {
  if (!device.is_cuda()) return "";
  std::vector<std::string> kinds;
  if (at::globalContext().allowTF32CuDNN(at::Float32Op::CONV)) kinds.emplace_back("convolutions");
  if (at::globalContext().allowTF32CuBLAS()) kinds.emplace_back("matrix products");
  return kinds.empty() ? ", without TF32" : concat(", with TF32 for fp32 ", join(kinds, " and "), " (allow_tf32)");
}

}  // namespace

/// Each knows only those above it. They end in the opposite order, so the saver's thread ends before the hooks do.
struct Runner::Impl {
  Impl(Runner& runner, std::shared_ptr<Model> module, RunnerOptions options)
      : runner(runner), options(std::move(options)), model(std::move(module), this->options, *world) {}

  Runner& runner;
  RunnerOptions options;
  std::shared_ptr<World> world = options.world ? options.world : std::make_shared<World>();
  PreparedModel model;
  RunFolders folders{options.work_dir, *world};
  LoopState state{.seed = options.seed.value_or(at::detail::getDefaultCPUGenerator().current_seed())};
  RunSetup setup{options};
  WeightLoader weights{model};
  EventBus bus{runner};
  DeferredReads deferred{!model.device().is_cpu()};
  ForwardPass forward{runner, model, bus, deferred};
  MicroBatches micro_batches{runner, options.micro_batch, model, forward, bus, state.progress};
  CheckpointSaver saver{runner, *world, model, bus, folders, setup, state};
  CheckpointResumer resumer{runner, *world, model, bus, saver, state};
  Recovery recovery{runner, *world, model, bus, saver, state};
  ValLoop val_loop{runner, model, forward, bus, recovery, state};
  TrainLoop train_loop{runner, options.length, model, forward, bus, micro_batches, val_loop, recovery, state};
  ResultsFile results{runner, state, forward};
  std::vector<std::function<void()>> start_callables;
  std::vector<std::function<void(Checkpoint&)>> resume_callables;
  std::vector<std::function<void()>> exit_callables;
  bool has_run = false;
};

// Setting up.

Runner::Runner(std::shared_ptr<Model> model, RunnerOptions options) {
  if (!model) throw Error("a runner needs a model");
  if (options.length.count < 1) throw ConfigError("a run needs at least one epoch or iteration");
  if (options.keep_freed_memory) keep_freed_memory();
  impl_ = std::make_unique<Impl>(*this, std::move(model), std::move(options));
  if (!world().is_launched()) return;
  if (rank() != 0) set_log_level(LogLevel::error);
  require_same_options(world(), impl_->options, device());
  impl_->state.seed =
      share_random_state(world(), impl_->model.random_state(), seed(), impl_->options.parallel.diff_seed);
  impl_->model.distribute();
}

Runner::~Runner() {
  if (!impl_->options.restores_model) return;
  try {
    impl_->model.restore(/*has_failed=*/std::uncaught_exceptions() > 0 || error());
  } catch (...) {
    log_warning("The model could not be given its weights back: ", message_of(std::current_exception()));
  }
}

void Runner::add_optimizer(std::shared_ptr<Optimizer> optimizer, const std::string& name) {
  impl_->model.add_optimizer(std::move(optimizer), name);
}

HookHandle Runner::register_hook(std::shared_ptr<Hook> hook, std::optional<Priority> priority, std::string id) {
  if (!hook) throw Error("register_hook needs a hook");
  Hook& added = *hook;
  if (id.empty()) id = class_name(typeid(added));
  if (impl_->bus.has(added)) throw Error(id + " is registered already");
  EventBus::NamedHook named{impl_->bus.unused_id(id), std::move(hook)};
  added.on_register(*this);
  if (named.id != id) {
    State state;
    added.serialize(state);
    if (!state.fields().empty()) {
      log_warning("Two hooks are called ", id,
                  ", so a resume tells their states apart only by order; give each a name");
    }
  }
  impl_->resumer.restore_hook(named);
  return impl_->bus.add(std::move(named), priority.value_or(added.default_priority()));
}

HookHandle Runner::on(Event event, Priority priority, std::function<void(Runner&)> callable) {
  if (!callable) throw Error("on() needs a callable");
  return impl_->bus.add(event, priority, std::move(callable));
}

void Runner::set_precision(const Precision& precision) {
  if (impl_->has_run || this->precision().is_mixed() || iter() > 0) {
    throw ConfigError("the precision can be set only once, before resuming or running; keep one mixed-precision hook");
  }
  impl_->model.set_precision(precision);
}

void Runner::set_checkpoint_dir(const std::filesystem::path& folder) { impl_->folders.set_checkpoint_dir(folder); }
void Runner::set_meta(const std::string& key, const Value& value) { impl_->setup.set_meta(key, value); }
void Runner::add_to_setup(const std::string& key, const Value& value) { impl_->setup.add(key, value); }

void Runner::at_exit(std::function<void()> callable) {
  if (!callable) throw Error("at_exit needs a callable");
  impl_->exit_callables.push_back(std::move(callable));
}

void Runner::at_start(std::function<void()> callable) {
  if (!callable) throw Error("at_start needs a callable");
  impl_->start_callables.push_back(std::move(callable));
}

void Runner::at_resume(std::function<void(Checkpoint&)> callable) {
  if (!callable) throw Error("at_resume needs a callable");
  impl_->resume_callables.push_back(std::move(callable));
}

void Runner::load_pretrained() { impl_->weights.load_pretrained(); }

Dict Runner::load_weights(const std::filesystem::path& file, MissingWeights missing) {
  return impl_->weights.load(file, missing);
}

void Runner::resume(const std::filesystem::path& file) {
  const std::filesystem::path found = find_moved(file);
  resume_from(Checkpoint::read(found, impl_->model.how_to_read()), found);
}

bool Runner::auto_resume() {
  auto newest = impl_->resumer.find_newest(checkpoint_dir());
  if (newest) resume_from(std::move(newest->first), newest->second);
  return newest.has_value();
}

void Runner::resume_from(Checkpoint loaded, const std::filesystem::path& file) {
  if (impl_->has_run) throw Error("resume before the run starts");
  impl_->weights.forgo_pretrained();
  for (const auto& callable : std::exchange(impl_->resume_callables, {})) callable(loaded);
  impl_->resumer.resume(std::move(loaded), file);
}

// Running.

void Runner::run(std::shared_ptr<Loader> train) { run({{Mode::train, 1, std::move(train)}}); }

void Runner::run(std::vector<Phase> workflow) {
  if (impl_->has_run) throw Error("a runner runs once; make another, and resume it from a checkpoint");
  impl_->train_loop.prepare(workflow);
  begin_run();
  impl_->bus.catch_with(std::bind_front(&Recovery::goes_on_after, &impl_->recovery));
  const ScopeExit end([&] {
    impl_->bus.catch_with(nullptr);
    for (const Phase& phase : workflow) phase.loader->stop();
  });
  try {
    impl_->train_loop.run(workflow, [&] {
      impl_->resumer.finish();
      for (const std::function<void()>& callable : std::exchange(impl_->start_callables, {})) callable();
    });
  } catch (...) {
    impl_->recovery.fail(std::current_exception(), impl_->resumer.resumed());
  }
  for (const std::function<void()>& callable : std::exchange(impl_->exit_callables, {})) {
    try {
      callable();
    } catch (...) {
      log_warning("A callable failed at the end of the run: ", message_of(std::current_exception()));
    }
  }
  impl_->results.end(error());
  if (error()) std::rethrow_exception(error());
}

void Runner::report_failed_start(const std::exception_ptr& error) { impl_->results.end(error); }

void Runner::begin_run() {
  load_pretrained();
  impl_->has_run = true;
  require_same(world(), Dict{{"iterations done", iter()}, {"precision", precision().level}}, "starting point");
  const std::optional<ResumedFrom>& resumed = impl_->resumer.resumed();
  impl_->saver.begin_run(impl_->weights.sources(), resumed);
  impl_->results.begin(resumed.has_value());
  impl_->setup.describe(impl_->model, impl_->bus, world_size());
  const bool differs = resumed && impl_->setup.report_differences(*resumed, precision().is_mixed());
  impl_->setup.settle_config(seed(), resumed, resumed && resumed->is_exact && !differs,
                             impl_->folders.previous_files());
  log_info("Training for ", impl_->options.length.count, is_epoch_based() ? " epochs" : " iterations", " on ", device(),
           " with ", at::get_num_threads(), " threads, ", epoch_length(), " batches an epoch, seed ", seed());
  if (world().is_launched())
    log_info("Ranks: ", world_size(), " on ", world().backend(), ", under ", strategy().describe());
  log_info("Precision: ", precision().describe(device()), describe_tf32(device()));
  log_info("Hooks run in this order:", describe_hooks());
  release_freed_memory();  // Of files that were loaded, and of weights that were sharded.
}

Scalars Runner::evaluate(Loader& loader, const std::vector<std::shared_ptr<Metric>>& metrics) {
  if (mode() == Mode::val) throw Error("an evaluation cannot start inside another");
  load_pretrained();
  loader.split(rank(), world_size());
  if (loader.size() < 1) throw Error("the evaluation's loader has no batches");
  const Value random_state = impl_->model.random_state().save();
  try {
    impl_->train_loop.validate(loader, {.batches = loader.size(), .metrics = metrics, .is_evaluation = true});
  } catch (...) {
    impl_->model.random_state().restore(random_state);  // A resume repeats the evaluation.
    throw;
  }
  const bool is_in_epoch = impl_->state.progress.is_in_epoch;
  impl_->state.record.add_scores(impl_->state.metrics, epoch() + (is_in_epoch ? 1 : 0),
                                 iter() + (impl_->state.is_in_train_iter ? 1 : 0));
  impl_->results.update();
  return impl_->state.metrics;
}

at::Tensor Runner::predict(Batch batch) {
  load_pretrained();
  return impl_->val_loop.predict(std::move(batch));
}

void Runner::forward_without_grad(const std::function<bool()>& after_each) {
  impl_->train_loop.forward_without_grad(after_each);
}

// Where the run is.

int64_t Runner::epoch() const { return impl_->state.progress.epoch; }
int64_t Runner::iter() const { return impl_->state.progress.iter; }
bool Runner::is_epoch_based() const { return impl_->options.length.by_epoch; }
Mode Runner::mode() const { return impl_->val_loop.plan() != nullptr ? Mode::val : Mode::train; }
bool Runner::is_evaluating() const { return mode() == Mode::val && impl_->val_loop.plan()->is_evaluation; }
int Runner::rank() const { return world().rank(); }
int Runner::world_size() const { return world().size(); }
uint64_t Runner::seed() const { return impl_->state.seed; }

int64_t Runner::inner_iter() const {
  return mode() == Mode::val ? impl_->val_loop.inner_iter() : impl_->state.progress.inner_iter;
}

int64_t Runner::epoch_length() const {
  return mode() == Mode::val ? impl_->val_loop.plan()->batches : impl_->state.progress.epoch_length;
}

int64_t Runner::max_epochs() const {
  const int64_t count = impl_->options.length.count;
  return is_epoch_based() ? count : (count - 1) / std::max<int64_t>(impl_->state.progress.epoch_length, 1) + 1;
}

int64_t Runner::max_iters() const {
  return impl_->options.length.count * (is_epoch_based() ? impl_->state.progress.epoch_length : 1);
}

const Accumulation& Runner::accumulation() const { return impl_->train_loop.accumulation(); }

int64_t Runner::num_updates() const { return impl_->state.progress.updates.value_or(iter() / accumulation().steps); }

int64_t Runner::max_updates() const {
  const auto [steps, flushes_last] = accumulation();
  if (iter() >= max_iters()) return num_updates();
  return num_updates() + max_iters() / steps - iter() / steps + (flushes_last && max_iters() % steps != 0 ? 1 : 0);
}

std::string Runner::position() const {
  return concat("epoch ", epoch() + (impl_->state.progress.is_in_epoch ? 1 : 0), ", iteration ",
                iter() + (impl_->state.is_in_train_iter ? 1 : 0));
}

std::string Runner::checkpoint_name() const {
  if (is_emitting(Event::after_train_epoch)) return concat("epoch_", epoch() + 1);
  if (is_epoch_based() && !impl_->state.progress.is_in_epoch) return concat("epoch_", epoch());
  return concat("iter_", iter() + (impl_->state.is_in_train_iter ? 1 : 0));
}

const std::filesystem::path& Runner::work_dir() const { return impl_->options.work_dir; }
const std::filesystem::path& Runner::checkpoint_dir() const { return impl_->folders.checkpoint_dir(); }
const std::string& Runner::timestamp() const { return impl_->folders.timestamp(); }
const Value& Runner::config() const { return impl_->options.config; }
const Value& Runner::repeatable_config() const { return impl_->setup.repeatable_config(); }
std::string Runner::describe_hooks() const { return impl_->bus.describe(); }

// What it is working on.

Model& Runner::model() { return impl_->model.module(); }
c10::Device Runner::device() const { return impl_->model.device(); }
const Precision& Runner::precision() const { return impl_->model.precision(); }
ParameterTable& Runner::parameters() { return impl_->model.parameters(); }
const World& Runner::world() const { return *impl_->world; }
Strategy& Runner::strategy() { return impl_->model.strategy(); }
at::Tensor Runner::gradient(std::string_view parameter) { return impl_->model.gradient(parameter); }
Batch& Runner::batch() { return impl_->forward.batch(); }
Outputs& Runner::outputs() { return impl_->forward.outputs(); }
Optimizer& Runner::optimizer(std::string_view name) { return impl_->model.optimizer(name); }
const OrderedMap<std::shared_ptr<Optimizer>>& Runner::optimizers() const { return impl_->model.optimizers(); }

// What it has found.

double Runner::loss() const {
  const at::Tensor& loss = impl_->forward.outputs().loss;
  if (!loss.defined()) throw Error("there is no loss here; read it after a forward pass");
  return loss.item<double>();
}

const Scalars& Runner::metrics() const { return impl_->state.metrics; }
const UpdateReport& Runner::last_update() const { return impl_->train_loop.last_update(); }
std::exception_ptr Runner::error() const { return impl_->recovery.error(); }
const std::optional<std::string>& Runner::stop_reason() const { return impl_->state.stop_reason; }
bool Runner::has_unsaved_progress() const { return impl_->saver.has_unsaved_progress(); }

bool Runner::is_interrupted() const {
  return std::ranges::any_of(kStopSignals, [&](int number) { return stop_reason() == signal_name(number); });
}

Checkpoint& Runner::checkpoint() {
  for (Checkpoint* open : {impl_->saver.open_checkpoint(), impl_->resumer.open_checkpoint()}) {
    if (open != nullptr) return *open;
  }
  throw Error("there is a checkpoint only in before_save_checkpoint and after_load_checkpoint");
}

// Steering it.

std::vector<double> Runner::current_lr(std::string_view optimizer) const {
  std::vector<double> rates;
  for (const ParamGroup& group : impl_->model.optimizer(optimizer).groups()) rates.push_back(group.lr());
  return rates;
}

void Runner::set_lr(const std::vector<double>& rates, std::string_view optimizer) {
  std::vector<ParamGroup>& groups = impl_->model.optimizer(optimizer).groups();
  if (rates.size() != groups.size())
    throw Error(concat("expected ", groups.size(), " learning rates, got ", rates.size()));
  for (size_t i = 0; i < groups.size(); ++i) {
    if (!std::isfinite(rates[i]) || rates[i] < 0) throw Error(concat("a learning rate cannot be ", rates[i]));
    groups[i].set_lr(rates[i]);
  }
}

void Runner::set_lr(double rate, std::string_view optimizer) {
  set_lr(std::vector<double>(current_lr(optimizer).size(), rate), optimizer);
}

void Runner::add_loss(const std::string& name, const at::Tensor& term) {
  if (!is_emitting(Event::before_backward)) throw Error("add_loss belongs in before_backward");
  impl_->forward.add_loss(name, term);
}

void Runner::log_scalar(std::string_view name, double value) { impl_->forward.log(name, value, 1); }
LogBuffer& Runner::log_buffer() { return impl_->forward.train_log(); }

void Runner::request_stop(const std::string& reason) {
  if (!stop_reason()) impl_->state.stop_reason = reason;
}

void Runner::request_checkpoint(CheckpointRequest request) { impl_->saver.request(std::move(request)); }
void Runner::claim_file(const std::filesystem::path& file) { impl_->folders.previous_files().claim(file); }
void Runner::trace(std::function<void(const Span&)> observer) { impl_->bus.trace(std::move(observer)); }

void Runner::defer(std::function<void()> read) { impl_->deferred.add(std::move(read)); }
void Runner::run_deferred() { impl_->deferred.run(); }

void Runner::release_cached_memory() const {
  if (device().is_cuda()) at::accelerator::emptyCache();
  release_freed_memory();
}

// For hooks that do the update themselves.

void Runner::set_accumulation(const Accumulation& accumulation) {
  if (accumulation.steps < 1) throw Error("an update needs at least one iteration");
  impl_->train_loop.set_accumulation(accumulation);
}

void Runner::forward() {
  if (batch().empty() && !batch().payload.has_value())
    throw Error("there is no batch here; call forward() within an iteration");
  mode() == Mode::train ? impl_->train_loop.compute_losses() : impl_->forward.compute_losses();
}

at::Tensor Runner::with_graph(const at::Tensor& loss) {
  at::Tensor attached = impl_->forward.with_graph(loss);
  if (!attached.is_same(loss)) strategy().expect_backward({attached});
  return attached;
}

void Runner::emit(Event event) {
  if (event == Event::before_backward) impl_->recovery.note_backward();
  // Each micro-batch has had its own.
  if (event != Event::before_backward || !has_micro_batches()) impl_->bus.emit(event);
}

bool Runner::has_listeners(Event event) const { return impl_->bus.has_listeners(event); }
bool Runner::is_emitting(Event event) const { return impl_->bus.is_emitting(event); }

void Runner::report_update(const UpdateReport& report) {
  report_queued_update([report] { return report; });
}

void Runner::report_queued_update(std::function<UpdateReport()> outcome) {
  impl_->train_loop.record_update(std::move(outcome));
  emit(Event::after_optimizer_step);
}

bool Runner::has_micro_batches() const { return impl_->micro_batches.is_on(); }
void Runner::set_loss_scale(double scale) { impl_->micro_batches.set_loss_scale(scale); }

}  // namespace hookline
