#include <hookline/runner/val_loop.h>

#include <ranges>

#include <hookline/core/scope_exit.h>
#include <hookline/runner/evaluator.h>

namespace hookline {
namespace {

/// Puts a model into evaluation mode, and each of its modules back as it was: some may be frozen in that mode.
class EvalModeScope {
 public:
  explicit EvalModeScope(Model& model) {
    record(model);
    model.eval();
  }
  EvalModeScope(const EvalModeScope&) = delete;
  EvalModeScope& operator=(const EvalModeScope&) = delete;

  ~EvalModeScope() {
    for (const auto& [module, was_training] : modes_) {
      if (module->is_training() != was_training) module->train(was_training);
    }
  }

 private:
  void record(torch::nn::Module& module) {
    modes_.emplace_back(&module, module.is_training());
    for (const auto& child : module.children()) record(*child);
  }

  std::vector<std::pair<torch::nn::Module*, bool>> modes_;
};

}  // namespace

void ValLoop::run(Loader& loader, const Plan& plan) {
  forward_.deferred().run();
  LogBuffer log;
  const std::shared_ptr<LogBuffer::Window> averages = log.open_window();
  const ForwardPass::Nested nested(forward_);
  const ScopeExit end([&] {
    plan_ = nullptr;
    loader.stop();
  });
  const EvalModeScope eval_mode(model_.module());
  const c10::NoGradGuard no_grad;
  plan_ = &plan;
  inner_iter_ = 0;
  forward_.validate_into(log);

  // A hook that has put other weights into the model gets to take them out again, whatever happens.
  std::vector<Hook*> swappers;
  int64_t writes = recovery_.count_writes();
  const ScopeExit overlook_swaps([&, before = writes] { recovery_.overlook_writes_since(before); });
  try {
    bus_.emit(Event::before_val_epoch, plan.epoch_fallback, [&](Hook* hook) {
      if (const int64_t now = recovery_.count_writes(); std::exchange(writes, now) != now) swappers.push_back(hook);
    });
    const Scalars scores = run_batches(loader, log);
    Scalars results = averages->take(runner_.world());
    for (const auto& [name, score] : scores) results.set(name, score);
    state_.metrics = std::move(results);
  } catch (...) {
    for (Hook* hook : swappers | std::views::reverse) {
      try {
        if (hook == nullptr) throw Error("it is a callable");
        hook->after_val_epoch(runner_);
      } catch (...) {
        recovery_.note_inexact("a hook changed the weights for the validation, and could not change them back: " +
                               message_of(std::current_exception()));
      }
    }
    throw;
  }
  bus_.emit(Event::after_val_epoch, plan.epoch_fallback);
}

Scalars ValLoop::run_batches(Loader& loader, LogBuffer& log) {
  model_.broadcast_buffers();  // So that the scores are those of the statistics that a checkpoint keeps.
  const Evaluator evaluator(plan_->metrics, runner_.world());
  LogBuffer unread;
  const ScopeExit log_again([&] {
    forward_.deferred().clear();  // After a failure, these would write to buffers that are gone.
    forward_.validate_into(log);
  });
  for (int64_t done = 0; done < plan_->batches; ++done) {
    const int64_t number = plan_->first_batch + done;
    if (done == 0 || number % loader.size() == 0) {
      loader.start({.seed = state_.seed,
                    .epoch = number / loader.size(),
                    .first_batch = number % loader.size(),
                    .pin_memory = model_.device().is_cuda(),
                    .wants_padding = false});
    }
    inner_iter_ = done;
    forward_.fetch_batch(loader);
    // A batch of padding alone is run only so that this rank keeps in step with the others.
    const bool counts = remove_padding(loader.padding());
    forward_.validate_into(counts ? log : unread);
    bus_.emit(Event::before_val_iter, plan_->iter_fallback);
    plan_->metrics.empty() ? forward_.compute_losses() : forward_.compute_predictions();
    evaluator.process(forward_.outputs(), forward_.batch(), counts);
    bus_.emit(Event::after_val_iter, plan_->iter_fallback);
  }
  forward_.deferred().run();
  return evaluator.evaluate();
}

bool ValLoop::remove_padding(int64_t padding) {
  if (padding == 0) return true;
  Batch& batch = forward_.batch();
  const int64_t samples = count_samples(batch);
  if (padding == samples) return false;
  if (batch.num_samples)
    throw Error("a collated batch cannot be cut; have the loader leave its padding out unless the pass wants_padding");
  for (auto& [name, field] : batch) {
    if (field.dim() > 0 && field.size(0) == samples) field = field.narrow(0, 0, samples - padding);
  }
  return true;
}

at::Tensor ValLoop::predict(Batch batch) {
  const ForwardPass::Nested nested(forward_);
  const EvalModeScope eval_mode(model_.module());
  const c10::NoGradGuard no_grad;
  forward_.set_batch(std::move(batch));
  forward_.compute_predictions();
  return forward_.outputs().predictions;
}

}  // namespace hookline
