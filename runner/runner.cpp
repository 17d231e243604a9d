// Setting a runner up, and what hooks read from it and ask of it.

#include <cmath>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/DeviceAccelerator.h>

#include <hookline/core/device.h>
#include <hookline/optim/half_emulation.h>
#include <hookline/parallel/signals.h>
#include <hookline/runner/checkpoint/ancestry.h>
#include <hookline/runner/heap.h>
#include <hookline/runner/runner_impl.h>

namespace hookline {
namespace {

Optimizer& find_optimizer(const OrderedMap<std::shared_ptr<Optimizer>>& optimizers, std::string_view name) {
  if (optimizers.empty()) throw Error("the runner has no optimizer; call add_optimizer first");
  if (!name.empty()) return *optimizers.at(name);
  if (optimizers.size() > 1) throw Error("there are several optimizers; name one of " + join(optimizers.keys()));
  return *optimizers.begin()->second;
}

}  // namespace

Runner::Impl::Impl(Runner& runner, std::shared_ptr<Model> model, RunnerOptions options)
    : runner(runner),
      options(std::move(options)),
      world(this->options.world ? this->options.world : std::make_shared<World>()),
      device(resolve_device(this->options.device, world->local_rank())),
      model(std::move(model)),
      is_channels_last(this->options.channels_last.value_or(this->model->prefers_channels_last())),
      parameters(*this->model, device, is_channels_last),
      seed(this->options.seed.value_or(at::detail::getDefaultCPUGenerator().current_seed())) {}

Runner::Runner(std::shared_ptr<Model> model, RunnerOptions options) {
  if (!model) throw Error("a runner needs a model");
  if (options.length.count < 1) throw ConfigError("a run needs at least one epoch or iteration");
  if (options.keep_freed_memory) keep_freed_memory();
  impl_ = std::make_unique<Impl>(*this, std::move(model), std::move(options));
  if (!work_dir().empty()) set_checkpoint_dir(work_dir());
  if (!work_dir().empty() && rank() == 0) {
    // Another run may have started in the same second.
    const std::string second = timestamp();
    for (int count = 2; std::filesystem::exists(work_dir() / (timestamp() + ".log")); ++count)
      impl_->timestamp = concat(second, '_', count);
    impl_->log_file = std::make_unique<LogFile>(work_dir() / (timestamp() + ".log"));
  }
  impl_->run_id = make_run_id(timestamp());
  if (world().is_launched()) impl_->join_ranks();
  impl_->previous_files = std::make_unique<PreviousFiles>(timestamp());
}

Runner::~Runner() = default;

void Runner::add_optimizer(std::shared_ptr<Optimizer> optimizer, const std::string& name) {
  if (!optimizer) throw Error("add_optimizer needs an optimizer");
  if (!optimizers().empty() && (name.empty() || optimizers().contains("") || optimizers().contains(name))) {
    throw Error("with several optimizers, each needs a name of its own");
  }
  if (optimizer->groups().empty()) optimizer->adopt(impl_->parameters);
  impl_->optimizers.set(name, std::move(optimizer));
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
  impl_->restore_hook(named);
  return impl_->bus.add(std::move(named), priority.value_or(added.default_priority()));
}

HookHandle Runner::on(Event event, Priority priority, std::function<void(Runner&)> callable) {
  if (!callable) throw Error("on() needs a callable");
  return impl_->bus.add(event, priority, std::move(callable));
}

void Runner::set_precision(const Precision& precision) {
  if (impl_->has_run || impl_->precision.is_mixed() || iter() > 0) {
    throw ConfigError("the precision can be set only once, before resuming or running; keep one mixed-precision hook");
  }
  impl_->precision = precision;
  impl_->parameters.apply(precision);
  if (precision.is_emulated_on(device())) impl_->half_emulation = emulate_half_on_cpu();
}

void Runner::set_checkpoint_dir(const std::filesystem::path& folder) {
  std::error_code ignored;
  const bool is_claimed = !impl_->locks.empty() && (std::filesystem::equivalent(folder, work_dir(), ignored) ||
                                                    std::filesystem::equivalent(folder, checkpoint_dir(), ignored));
  if (!is_claimed && rank() == 0) impl_->locks.push_back(std::make_unique<FolderLock>(folder));
  impl_->checkpoint_dir = folder;
}

void Runner::set_meta(const std::string& key, const Value& value) { impl_->meta.set(key, value); }

void Runner::at_exit(std::function<void()> callable) {
  if (!callable) throw Error("at_exit needs a callable");
  impl_->exit_callables.push_back(std::move(callable));
}

void Runner::claim_file(const std::filesystem::path& file) { impl_->previous_files->claim(file); }

int64_t Runner::epoch() const { return impl_->progress.epoch; }
int64_t Runner::iter() const { return impl_->progress.iter; }
bool Runner::is_epoch_based() const { return impl_->options.length.by_epoch; }
Mode Runner::mode() const { return impl_->validation != nullptr ? Mode::val : Mode::train; }
bool Runner::is_evaluating() const { return impl_->validation != nullptr && impl_->validation->is_evaluation; }
int Runner::rank() const { return world().rank(); }
int Runner::world_size() const { return world().size(); }
uint64_t Runner::seed() const { return impl_->seed; }

int64_t Runner::inner_iter() const {
  return impl_->validation != nullptr ? impl_->validation->inner_iter : impl_->progress.inner_iter;
}

int64_t Runner::epoch_length() const {
  return impl_->validation != nullptr ? impl_->validation->length : impl_->progress.epoch_length;
}

int64_t Runner::max_epochs() const {
  const int64_t count = impl_->options.length.count;
  return is_epoch_based() ? count : (count - 1) / std::max<int64_t>(impl_->progress.epoch_length, 1) + 1;
}

int64_t Runner::max_iters() const {
  return impl_->options.length.count * (is_epoch_based() ? impl_->progress.epoch_length : 1);
}

std::string Runner::position() const {
  return concat("epoch ", epoch() + (impl_->progress.is_in_epoch ? 1 : 0), ", iteration ",
                iter() + (impl_->is_in_train_iter ? 1 : 0));
}

std::string Runner::checkpoint_name() const {
  if (is_emitting(Event::after_train_epoch)) return concat("epoch_", epoch() + 1);
  if (is_epoch_based() && !impl_->progress.is_in_epoch) return concat("epoch_", epoch());
  return concat("iter_", iter() + (impl_->is_in_train_iter ? 1 : 0));
}

const std::filesystem::path& Runner::work_dir() const { return impl_->options.work_dir; }
const std::filesystem::path& Runner::checkpoint_dir() const { return impl_->checkpoint_dir; }
const std::string& Runner::timestamp() const { return impl_->timestamp; }

const Value& Runner::config() const { return impl_->options.config; }
std::string Runner::describe_hooks() const { return impl_->bus.describe(); }

Model& Runner::model() { return *impl_->model; }
c10::Device Runner::device() const { return impl_->device; }
const Precision& Runner::precision() const { return impl_->precision; }
ParameterTable& Runner::parameters() { return impl_->parameters; }
const World& Runner::world() const { return *impl_->world; }
Strategy& Runner::strategy() { return *impl_->strategy; }
Batch& Runner::batch() { return impl_->batch; }
Outputs& Runner::outputs() { return impl_->outputs; }
Optimizer& Runner::optimizer(std::string_view name) { return find_optimizer(optimizers(), name); }
const OrderedMap<std::shared_ptr<Optimizer>>& Runner::optimizers() const { return impl_->optimizers; }

at::Tensor Runner::gradient(std::string_view parameter) {
  Parameter& row = impl_->parameters.at(parameter);
  if (!row.is_sharded() || !row.grad().defined()) return row.grad();
  // The shard becomes a view of the whole, so that a change to the whole reaches the update.
  at::Tensor whole = row.full_tensor(row.grad());
  row.wide_grad = row.local_shard(whole);
  return whole;
}

double Runner::loss() const {
  if (!impl_->outputs.loss.defined()) throw Error("there is no loss here; read it after a forward pass");
  return impl_->outputs.loss.item<double>();
}

const Scalars& Runner::metrics() const { return impl_->metrics; }
const UpdateReport& Runner::last_update() const { return impl_->last_update; }
std::exception_ptr Runner::error() const { return impl_->error; }
const std::optional<std::string>& Runner::stop_reason() const { return impl_->stop_reason; }
bool Runner::is_interrupted() const {
  return std::ranges::any_of(kStopSignals, [&](int number) { return stop_reason() == signal_name(number); });
}
bool Runner::has_unsaved_progress() const { return iter() != impl_->saved_iter; }

Checkpoint& Runner::checkpoint() {
  if (impl_->open_checkpoint == nullptr) {
    throw Error("there is a checkpoint only in before_save_checkpoint and after_load_checkpoint");
  }
  return *impl_->open_checkpoint;
}

std::vector<double> Runner::current_lr(std::string_view optimizer) const {
  std::vector<double> rates;
  for (const ParamGroup& group : find_optimizer(optimizers(), optimizer).groups()) rates.push_back(group.lr());
  return rates;
}

void Runner::set_lr(const std::vector<double>& rates, std::string_view optimizer) {
  std::vector<ParamGroup>& groups = find_optimizer(optimizers(), optimizer).groups();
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

void Runner::log_scalar(std::string_view name, double value) { impl_->log_value(name, value, 1); }
LogBuffer& Runner::log_buffer() { return impl_->log_buffer; }

void Runner::request_stop(const std::string& reason) {
  if (!impl_->stop_reason) impl_->stop_reason = reason;
}

void Runner::trace(std::function<void(const Span&)> observer) { impl_->bus.trace(std::move(observer)); }

void Runner::release_cached_memory() const {
  if (device().is_cuda()) at::accelerator::emptyCache();
  release_freed_memory();
}

void Runner::emit(Event event) {
  if (event == Event::before_backward) impl_->has_begun_backward = true;
  impl_->bus.emit(event);
}

bool Runner::has_listeners(Event event) const { return impl_->bus.has_listeners(event); }
bool Runner::is_emitting(Event event) const { return impl_->bus.is_emitting(event); }

void Runner::report_update(const UpdateReport& report) {
  impl_->last_update = report;
  impl_->is_updated = impl_->is_in_train_iter;
  emit(Event::after_optimizer_step);
}

}  // namespace hookline
