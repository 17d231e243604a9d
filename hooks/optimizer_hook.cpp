#include <hookline/hooks/optimizer_hook.h>

#include <cmath>

#include <ATen/TensorOperators.h>
#include <ATen/ops/full_like.h>
#include <torch/csrc/autograd/autograd.h>

#include <hookline/core/scope_exit.h>
#include <hookline/hooks/gradient_accumulation.h>
#include <hookline/hooks/mixed_precision.h>
#include <hookline/optim/gradient_norm.h>
#include <hookline/optim/norm_statistics.h>
#include <hookline/runner/outputs.h>

namespace hookline {
namespace {

/// Starting the backward pass from `factor` saves a node in the graph, and leaves the logged loss undivided.
at::Tensor seed_gradient(const at::Tensor& loss, double factor) { return at::full_like(loss, factor); }

at::Tensor sum_of_losses(const TensorMap& values, const std::string& piece) {
  at::Tensor sum;
  for (const auto& [name, value] : values) {
    if (contains(name, piece) && contains(name, "loss")) sum = sum.defined() ? sum + value : value;
  }
  if (sum.defined()) return sum;
  throw Error(concat("no loss has ", in_quotes(piece), " in its name; the model gave ", join(values.keys())));
}

std::vector<at::Tensor> trainable_tensors(const Optimizer& optimizer) {
  std::vector<at::Tensor> tensors;
  for (const ParamGroup& group : optimizer.groups()) {
    for (const ParamState& state : group.members) {
      if (state.parameter->value.requires_grad()) tensors.push_back(state.parameter->value);
    }
  }
  return tensors;
}

bool has_finite_gradients(Runner& runner) {
  std::vector<const Parameter*> parameters;
  for (const Parameter& parameter : runner.parameters()) parameters.push_back(&parameter);
  return !runner.world().any(!std::isfinite(gradient_norm(parameters, 2)));
}

}  // namespace

bool OptimizerHook::should_update(Runner& runner) {
  return every_n_iters(runner, accumulation_.steps) || (accumulation_.flushes_last && is_last_iter(runner));
}

std::optional<double> OptimizerHook::loss_scale() const {
  return mixed_ ? std::optional(mixed_->loss_scale()) : std::nullopt;
}

int64_t OptimizerHook::steps_of_this_update(const Runner& runner) const {
  const auto [steps, flushes_last] = accumulation_;
  const int64_t left = runner.max_iters() - runner.iter() / steps * steps;
  return flushes_last && left > 0 ? std::min(steps, left) : steps;
}

void OptimizerHook::before_train_iter(Runner& runner) {
  if (optimizers_.empty() || optimizers_.size() != runner.optimizers().size()) adopt_optimizers(runner);
  statistics_->remember();
  before_iteration_ = std::make_unique<GradientAccumulation>(*accumulated_);
}

// The runner is about to save, and a resume will repeat the iteration that has failed.
void OptimizerHook::on_exception(Runner& /*runner*/) {
  if (!before_iteration_) return;
  accumulated_ = std::move(before_iteration_);
  statistics_->restore();
}

void OptimizerHook::after_train_iter(Runner& runner) {
  runner.emit(Event::before_backward);
  if (!runner.outputs().loss.defined()) {
    throw Error("the model gave nothing with \"loss\" in its name, only: " + join(runner.outputs().values.keys()));
  }
  const bool is_last = should_update(runner);
  const JointBatch batch = JointBatch::of(runner, statistics_->are_finite());
  watch_constant_losses(runner, batch);
  const bool is_finite = batch.bad_loss.empty();
  if (!is_finite || !batch.has_finite_statistics) statistics_->restore();
  accumulated_->begin_micro_batch();
  joint_loss_ = batch.mean_loss;
  if (!is_finite && !loss_scale()) {
    log_warning("The loss is ", batch.bad_loss, " at ", runner.position(), ", so this batch is left out",
                is_last ? " and the update is skipped" : "");
    if (is_last) finish_update(runner, {Skip::non_finite_loss, NAN});
    return before_iteration_.reset();
  }
  run_micro_batch(runner, batch, is_last);
  if (!is_last) return before_iteration_.reset();
  UpdateReport report = step(runner);
  if (mixed_) mixed_->after_step(runner, report);
  if (report.skipped() && !is_finite) report.skip = Skip::non_finite_loss;
  if (report.skipped() && !loss_scale()) {
    statistics_->restore();
    log_warning("A gradient is not finite at ", runner.position(), ", so the update is skipped");
  }
  finish_update(runner, report);
}

// An empty batch has a constant loss now and then. A model whose loss is detached has one always.
void OptimizerHook::watch_constant_losses(const Runner& runner, const JointBatch& batch) {
  constant_losses_in_a_row_ = batch.has_graph ? 0 : constant_losses_in_a_row_ + 1;
  if (batch.has_graph) return;
  if (constant_losses_in_a_row_ >= max_skipped_updates_) {
    throw Error(concat("the loss has depended on no parameter in ", constant_losses_in_a_row_,
                       " iterations in a row; do not detach it, or raise max_skipped_updates"));
  }
  if (!batch.total_weight && runner.iter() == 0)
    log_warning("The first loss depends on no parameter, so it gives no gradient");
}

void OptimizerHook::run_micro_batch(Runner& runner, const JointBatch& batch, bool is_last) {
  const double factor = accumulated_->add(batch, loss_scale().value_or(1), steps_of_this_update(runner), *parameters_);
  {
    runner.strategy().defer_reduction(!is_last);
    const ScopeExit reduce_again([&] { runner.strategy().defer_reduction(false); });
    backward(runner, factor);
  }
  // Sums in half precision would lose the smaller terms.
  for (Parameter& parameter : *parameters_) parameter.accumulate_grad(/*in_fp32=*/!is_last);
  if (reports_unused_parameters_) {
    for (const Parameter& parameter : *parameters_) {
      if (!parameter.value.requires_grad() || parameter.grad().defined()) continue;
      log_warning(parameter.name, " has no gradient at ", runner.position(), ": the loss does not depend on it");
    }
  }
  filter_gradients(runner);
  if (!is_last && !loss_scale() && !statistics_->empty() && !has_finite_gradients(runner)) statistics_->restore();
}

void OptimizerHook::backward(Runner& runner, double factor) {
  const Outputs& outputs = runner.outputs();
  if (losses_of_.empty()) return outputs.loss.backward(seed_gradient(outputs.loss, factor));
  size_t passes_left = losses_of_.size();
  for (const auto& [name, piece] : losses_of_) {
    const at::Tensor loss = runner.with_graph(sum_of_losses(outputs.values, piece));
    const std::vector<at::Tensor> inputs = trainable_tensors(runner.optimizer(name));
    const bool keeps_graph = --passes_left > 0;
    if (!inputs.empty()) torch::autograd::backward({loss}, {seed_gradient(loss, factor)}, keeps_graph, false, inputs);
  }
}

void OptimizerHook::filter_gradients(Runner& runner) {
  for (Parameter& parameter : *parameters_) {
    if (runner.epoch() < first_epochs_[parameter.index]) parameter.clear_grad();
    if (!multiplies_each_micro_batch_ || multipliers_.empty() || multipliers_[parameter.index] == 1) continue;
    parameter.accumulate_grad(/*in_fp32=*/true);
    if (parameter.grad().defined()) parameter.grad().mul_(multipliers_[parameter.index]);
  }
}

UpdateReport OptimizerHook::step(Runner& runner) {
  UpdateRequest request{.loss_scale = loss_scale().value_or(1), .clip = clip_, .world = &runner.world()};
  if (!multiplies_each_micro_batch_) request.multipliers = multipliers_;
  if (runner.has_listeners(Event::before_optimizer_step)) {
    request.on_gradients = [&] {
      runner.emit(Event::before_optimizer_step);
      runner.strategy().release_parameters();
    };
  }
  for (Optimizer* optimizer : optimizers_) {
    optimizer->set_objective({joint_loss_, [this, &runner] { return evaluate_again(runner); }});
  }
  const UpdateResult result = updater_.update(optimizers_, request);
  if (clip_ && result.is_applied) {
    runner.log_buffer().update("grad_norm", result.grad_norm, static_cast<double>(runner.outputs().num_samples));
  }
  return {result.is_applied ? Skip::no : Skip::non_finite_gradient, result.grad_norm, request.loss_scale};
}

double OptimizerHook::evaluate_again(Runner& runner) {
  if (accumulated_->micro_batches() > 1 || loss_scale() || clip_ || !multipliers_.empty() || optimizers_.size() > 1) {
    throw Error(
        "this optimizer evaluates the loss several times in a step, so it cannot be combined with accumulation, "
        "mixed precision, clipping, multipliers or a second optimizer");
  }
  for (Parameter& parameter : *parameters_) parameter.clear_grad();
  runner.forward();
  runner.emit(Event::before_backward);
  const JointBatch batch = JointBatch::of(runner, true);
  accumulated_->reset();
  accumulated_->begin_micro_batch();
  run_micro_batch(runner, batch, /*is_last=*/true);
  return batch.mean_loss;
}

void OptimizerHook::finish_update(Runner& runner, UpdateReport report) {
  accumulated_->reset();
  before_iteration_.reset();
  skipped_in_a_row_ = report.skipped() ? skipped_in_a_row_ + 1 : 0;
  report.skipped_in_a_row = skipped_in_a_row_;
  for (Parameter& parameter : *parameters_) parameter.clear_grad();
  runner.report_update(report);
  if (skipped_in_a_row_ < max_skipped_updates_) return;
  throw Error(concat(skipped_in_a_row_, " updates in a row were skipped, the last for a ", report.reason(),
                     "; check the data and lower the learning rate, or raise max_skipped_updates"));
}

void OptimizerHook::after_run(Runner& runner) {
  if (accumulated_->micro_batches() > 0 && !runner.stop_reason()) {
    log_warning("The last ", accumulated_->micro_batches(), " iterations are fewer than the update_interval of ",
                accumulation_.steps, ", so their gradients are dropped; set flush_last_accumulation to apply them");
  }
  if (skipped_in_a_row_ > 0) log_warning("The run ended with ", skipped_in_a_row_, " skipped updates in a row");
}

void OptimizerHook::serialize(State& state) {
  accumulated_->serialize(state);
  state("skipped_in_a_row", skipped_in_a_row_);
}

void OptimizerHook::before_run(Runner& /*runner*/) {
  if (mixed_) mixed_->log_settings();
}

void OptimizerHook::before_save_checkpoint(Runner& runner) {
  if (mixed_) mixed_->save_into(runner.checkpoint());
}

void OptimizerHook::after_load_checkpoint(Runner& runner) {
  if (mixed_) mixed_->load_from(runner.checkpoint());
}

}  // namespace hookline
