#include <hookline/hooks/optimizer_hook.h>

#include <cmath>

#include <ATen/TensorOperators.h>
#include <ATen/ops/full_like.h>
#include <torch/csrc/autograd/autograd.h>

#include <hookline/core/scope_exit.h>
#include <hookline/hooks/amp_optimizer_hook.h>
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

/// One bool on the device, for all ranks.
at::Tensor has_non_finite_gradient(Runner& runner) {
  std::vector<const Parameter*> parameters;
  for (const Parameter& parameter : runner.parameters()) parameters.push_back(&parameter);
  const at::Tensor largest = upload(gradient_norm_in(at::kFloat, parameters, INFINITY), runner.device());
  runner.world().all_reduce(largest.nan_to_num_(INFINITY, INFINITY), Reduction::max);
  return largest.eq(INFINITY);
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
  runner.set_loss_scale(loss_scale().value_or(1));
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
  const JointBatch batch = JointBatch::of(runner, statistics_->largest());
  watch_constant_losses(runner, batch);
  accumulated_->begin_micro_batch();
  if (can_go_ahead(runner, is_last)) return go_ahead(runner, batch, is_last);
  const JointLoss loss = batch.read();
  if (!loss.bad_loss.empty() || !loss.has_finite_statistics) statistics_->restore();
  joint_loss_ = loss.mean;
  if (!loss.bad_loss.empty() && !loss_scale()) {
    if (is_last) return finish_update(runner, conclude(runner, {Skip::non_finite_loss, NAN}, loss, runner.position()));
    log_warning("The loss is ", loss.bad_loss, " at ", runner.position(), ", so this batch is left out");
    return before_iteration_.reset();
  }
  run_micro_batch(runner, batch, is_last);
  if (!is_last) return before_iteration_.reset();
  const UpdateReport report = step(runner);
  if (report.skipped() && !loss_scale()) statistics_->restore();
  finish_update(runner, conclude(runner, report, loss, report.skipped() ? runner.position() : ""));
}

bool OptimizerHook::can_go_ahead(Runner& runner, bool is_last) const {
  if (!updater_.was_queued()) return false;
  // A subclass's steps may look at any result, and the skip that fails the run must do so in its own iteration.
  if (typeid(*this) != typeid(OptimizerHook) && typeid(*this) != typeid(AMPFP16OptimizerHook)) return false;
  if (skipped_in_a_row_ + 1 >= max_skipped_updates_) return false;
  // Without a loss scale, a loss that is not finite must reach neither a sum of gradients nor a hook that reads them.
  return loss_scale() || (is_last && !runner.has_listeners(Event::before_optimizer_step));
}

// The GPU skips the update and restores the statistics by itself. The host learns of it once the next forward pass is
// queued, which is in time for the loss scale and the step counts of the next backward pass.
void OptimizerHook::go_ahead(Runner& runner, const JointBatch& batch, bool is_last) {
  run_micro_batch(runner, batch, is_last);
  const at::Tensor is_bad_batch = batch.are_finite.all().logical_not();
  if (!is_last) {
    statistics_->restore_if(is_bad_batch);
    return before_iteration_.reset();
  }
  UpdateRequest request = request_update(runner);
  if (!loss_scale()) request.only_if = batch.are_finite[0];
  updater_.start(optimizers_, request);
  statistics_->restore_if(loss_scale() ? is_bad_batch : is_bad_batch | upload(updater_.found_inf(), runner.device()));
  end_accumulation();
  if (clip_) runner.log_buffer().reserve("grad_norm");
  if (mixed_) runner.log_buffer().reserve("loss_scale");
  runner.report_queued_update([this, &runner, batch, scale = request.loss_scale, position = runner.position(),
                               samples = runner.outputs().num_samples] {
    return conclude(runner, report_of(runner, updater_.finish(), scale, samples), batch.read(), position);
  });
}

UpdateReport OptimizerHook::conclude(Runner& runner, UpdateReport report, const JointLoss& loss,
                                     const std::string& position) {
  if (mixed_) mixed_->after_step(runner, report, position);
  runner.set_loss_scale(loss_scale().value_or(1));
  report.skipped_in_a_row = skipped_in_a_row_ = report.skipped() ? skipped_in_a_row_ + 1 : 0;
  if (!report.skipped()) return report;
  if (!loss.bad_loss.empty()) report.skip = Skip::non_finite_loss;
  if (loss_scale()) return report;
  if (loss.bad_loss.empty()) {
    log_warning("A gradient is not finite at ", position, ", so the update is skipped");
  } else {
    log_warning("The loss is ", loss.bad_loss, " at ", position,
                ", so this batch is left out and the update is skipped");
  }
  return report;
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
  if (!is_last && !loss_scale() && (!statistics_->empty() || statistics_->has_other_buffers()))
    statistics_->restore_if(has_non_finite_gradient(runner));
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

UpdateRequest OptimizerHook::request_update(Runner& runner) {
  UpdateRequest request{.loss_scale = loss_scale().value_or(1), .clip = clip_, .world = &runner.world()};
  if (!multiplies_each_micro_batch_) request.multipliers = multipliers_;
  if (runner.has_listeners(Event::before_optimizer_step)) {
    request.on_gradients = [&runner] {
      runner.emit(Event::before_optimizer_step);
      runner.strategy().release_parameters();
    };
  }
  for (Optimizer* optimizer : optimizers_) {
    optimizer->set_objective({joint_loss_, [this, &runner] { return evaluate_again(runner); }});
  }
  return request;
}

UpdateReport OptimizerHook::step(Runner& runner) {
  const UpdateRequest request = request_update(runner);
  return report_of(runner, updater_.update(optimizers_, request), request.loss_scale, runner.outputs().num_samples);
}

UpdateReport OptimizerHook::report_of(Runner& runner, const UpdateResult& result, double scale, int64_t samples) const {
  if (clip_ && result.is_applied)
    runner.log_buffer().update("grad_norm", result.grad_norm, static_cast<double>(samples));
  return {result.is_applied ? Skip::no : Skip::non_finite_gradient, result.grad_norm, scale};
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
  const JointBatch batch = JointBatch::of(runner, {});
  accumulated_->reset();
  accumulated_->begin_micro_batch();
  run_micro_batch(runner, batch, /*is_last=*/true);
  return batch.read().mean;
}

void OptimizerHook::end_accumulation() {
  accumulated_->reset();
  before_iteration_.reset();
  for (Parameter& parameter : *parameters_) parameter.clear_grad();
}

void OptimizerHook::finish_update(Runner& runner, const UpdateReport& report) {
  end_accumulation();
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
