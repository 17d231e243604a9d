#include <hookline/optim/updater.h>

#include <cmath>
#include <unordered_set>

#include <ATen/ops/_foreach_mul.h>
#include <ATen/ops/scalar_tensor.h>
#include <c10/core/GradMode.h>

#include <hookline/optim/gradient_norm.h>
#include <hookline/optim/kernels/element_math.h>
#include <hookline/optim/kernels/engine.h>
#include <hookline/parallel/world.h>

namespace hookline {
namespace {

/// A parameter that has a gradient.
struct Target {
  Optimizer* optimizer;
  const ParamGroup* group;
  ParamState* state;
  /// What unscaling and multiplying still have to do to the gradient.
  float factor;
};

std::vector<Target> find_targets(const std::vector<Optimizer*>& optimizers, const UpdateRequest& request) {
  std::vector<Target> targets;
  for (Optimizer* optimizer : optimizers) {
    for (ParamGroup& group : optimizer->groups()) {
      for (ParamState& state : group.members) {
        Parameter& parameter = *state.parameter;
        parameter.accumulate_grad(/*in_fp32=*/false);
        if (!parameter.grad().defined()) continue;
        const double multiplier = request.multipliers.empty() ? 1 : request.multipliers[parameter.index];
        targets.push_back({optimizer, &group, &state, static_cast<float>(multiplier / request.loss_scale)});
      }
    }
  }
  return targets;
}

/// In fp32, since unscaled gradients underflow in half precision.
void apply_factors(const std::vector<Target>& targets) {
  std::vector<at::Tensor> gradients;
  std::vector<at::Scalar> factors;
  for (const Target& target : targets) {
    target.state->parameter->accumulate_grad(/*in_fp32=*/true);
    if (target.factor == 1) continue;
    gradients.push_back(target.state->parameter->grad());
    factors.emplace_back(target.factor);
  }
  if (!gradients.empty()) at::_foreach_mul_(gradients, factors);
}

/// Reduced gradients are the same on every rank, until a hook has seen them.
bool may_differ_between_ranks(const UpdateRequest& request) {
  return request.world != nullptr && request.world->is_launched() && request.on_gradients;
}

kernels::JoinRanks how_to_join_ranks(const Parameter& any, const UpdateRequest& request) {
  if (any.is_sharded()) return [&world = *any.shard_world](const at::Tensor& sum) { world.all_reduce(sum); };
  if (!may_differ_between_ranks(request)) return nullptr;
  return [&world = *request.world](const at::Tensor& sum) {
    world.all_reduce(sum.nan_to_num_(INFINITY, INFINITY), Reduction::max);
  };
}

UpdateResult update_plainly(const std::vector<Optimizer*>& optimizers, const std::vector<Target>& targets,
                            const UpdateRequest& request) {
  apply_factors(targets);
  std::vector<const Parameter*> parameters;
  parameters.reserve(targets.size());
  for (const Target& target : targets) parameters.push_back(target.state->parameter);
  const std::optional<GradClip>& clip = request.clip;
  const double p = clip ? clip->norm_type : 2;
  const double norm = gradient_norm(parameters, p);
  // A norm of order 0 or below stays finite when an element does not.
  const bool is_faulty = !std::isfinite(p > 0 ? norm : gradient_norm(parameters, 2)) ||
                         (request.only_if.defined() && !request.only_if.item<bool>());
  if (may_differ_between_ranks(request) ? request.world->any(is_faulty) : is_faulty) return {false, norm, false};
  if (clip && clip->is_by_value) {
    for (const Parameter* parameter : parameters) parameter->grad().clamp_(-clip->max_norm, clip->max_norm);
  } else if (const float factor = clip ? kernels::clip_factor(norm, clip->max_norm) : 1; factor < 1) {
    std::vector<at::Tensor> gradients(parameters.size());
    std::ranges::transform(parameters, gradients.begin(), &Parameter::grad);
    if (!gradients.empty()) at::_foreach_mul_(gradients, factor);
  }
  for (const Parameter* parameter : parameters) parameter->update_master();
  for (Optimizer* optimizer : optimizers) optimizer->step();
  return {true, norm, false};
}

std::optional<kernels::Format> format_of(const at::Tensor& tensor) {
  if (tensor.scalar_type() == at::kFloat) return kernels::Format::fp32;
  if (tensor.scalar_type() == at::kHalf) return kernels::Format::fp16;
  if (tensor.scalar_type() == at::kBFloat16) return kernels::Format::bf16;
  return std::nullopt;
}

/// The kernels walk memory in order, so a parameter's tensors must all be dense and laid out alike.
bool is_laid_out_like(const at::Tensor& tensor, const at::Tensor& model) {
  if (tensor.device() != model.device() || tensor.sizes() != model.sizes() || !tensor.is_non_overlapping_and_dense()) {
    return false;
  }
  for (int64_t dim = 0; dim < model.dim() && model.numel() > 0; ++dim) {
    if (model.size(dim) > 1 && tensor.stride(dim) != model.stride(dim)) return false;
  }
  return true;
}

std::optional<kernels::Job> make_job(const Target& target) {
  const Parameter& parameter = *target.state->parameter;
  const at::Tensor& weight = parameter.weight();
  // A shard has no half-precision copy beside it: that is made when it is gathered.
  const at::Tensor& value = parameter.is_sharded() ? weight : parameter.value;
  const std::optional<kernels::Format> value_format = format_of(value);
  const std::optional<kernels::Format> grad_format = format_of(parameter.grad());
  if (target.state->is_gathered || !value_format || !grad_format || !is_laid_out_like(value, weight) ||
      !is_laid_out_like(parameter.grad(), weight)) {
    return std::nullopt;
  }
  for (const auto& [name, buffer] : target.state->buffers) {
    if (buffer.scalar_type() != at::kFloat || !is_laid_out_like(buffer, weight)) return std::nullopt;
  }
  const std::optional<kernels::Rule> rule = target.optimizer->fused_rule(*target.state, *target.group);
  if (!rule) return std::nullopt;
  if (parameter.is_master_ahead())
    parameter.copy_master_to_model();  // Or the kernel would take the difference for the model's.
  return kernels::Job{.rule = *rule,
                      .size = weight.numel(),
                      .grad = parameter.grad().const_data_ptr(),
                      .full = weight.scalar_type() == at::kFloat ? weight.data_ptr<float>() : nullptr,
                      .half = value.scalar_type() != at::kFloat ? value.data_ptr() : nullptr,
                      .grad_factor = target.factor,
                      .grad_format = *grad_format,
                      .half_format = *value_format};
}

}  // namespace

struct Updater::Fusion {
  /// False if some parameter cannot be fused.
  bool plan(const std::vector<Target>& targets) {
    if (targets.empty()) return false;
    const c10::Device wanted = targets.front().state->parameter->weight().device();
    if (device != wanted) engine = kernels::make_engine(wanted);
    device = wanted;
    jobs.clear();
    for (const Target& target : targets) {
      const std::optional<kernels::Job> job = engine ? make_job(target) : std::nullopt;
      if (!job || target.state->parameter->weight().device() != wanted) return false;
      jobs.push_back(*job);
    }
    return true;
  }

  std::optional<c10::Device> device;
  std::unique_ptr<kernels::Engine> engine;
  std::vector<kernels::Job> jobs;

  /// Of the last update: its result if it was not fused, and if it was, whose steps it has counted.
  std::optional<UpdateResult> plain;
  std::vector<Optimizer*> optimizers;
  std::vector<const Parameter*> stepped;
};

Updater::Updater() : fusion_(std::make_unique<Fusion>()) {}
Updater::~Updater() = default;

UpdateResult Updater::update(const std::vector<Optimizer*>& optimizers, const UpdateRequest& request) {
  start(optimizers, request);
  return finish();
}

void Updater::start(const std::vector<Optimizer*>& optimizers, const UpdateRequest& request) {
  std::vector<Target> targets = find_targets(optimizers, request);
  if (request.on_gradients) {
    apply_factors(targets);
    // A hook looks for a gradient in the module's own parameter. `accumulate_grad` moves it back.
    for (const Target& target : targets) {
      Parameter& parameter = *target.state->parameter;
      if (!parameter.is_sharded() && parameter.wide_grad.defined())
        parameter.value.mutable_grad() = std::exchange(parameter.wide_grad, {});
    }
    request.on_gradients();
    targets = find_targets(optimizers, {});
  }
  const c10::NoGradGuard no_grad;
  if ((request.clip && (request.clip->norm_type != 2 || request.clip->is_by_value)) || !fusion_->plan(targets)) {
    fusion_->plain = update_plainly(optimizers, targets, request);
    return;
  }
  fusion_->plain.reset();
  fusion_->engine->start(fusion_->jobs, request.clip ? request.clip->max_norm : INFINITY,
                         how_to_join_ranks(*targets.front().state->parameter, request), request.only_if);
  fusion_->optimizers = optimizers;
  fusion_->stepped.clear();
  if (!was_queued() && fusion_->engine->finish().found_inf) return;
  for (const Target& target : targets) {
    ++target.state->steps;
    // So that autograd notices a backward pass through weights that have changed since its forward pass.
    const Parameter& parameter = *fusion_->stepped.emplace_back(target.state->parameter);
    (parameter.is_sharded() ? parameter.master : parameter.value).unsafeGetTensorImpl()->bump_version();
  }
}

UpdateResult Updater::finish() {
  if (const std::optional<UpdateResult>& plain = fusion_->plain) return *plain;
  const kernels::GradNorm grad_norm = fusion_->engine->finish();
  if (!grad_norm.found_inf) return {true, grad_norm.norm, true};
  // By parameter, since a hook may have regrouped them meanwhile.
  const std::unordered_set<const Parameter*> stepped(fusion_->stepped.begin(), fusion_->stepped.end());
  for (Optimizer* optimizer : std::exchange(fusion_->optimizers, {})) {
    for (ParamGroup& group : optimizer->groups()) {
      for (ParamState& state : group.members)
        state.steps -= state.steps > 0 && stepped.contains(state.parameter) ? 1 : 0;
    }
  }
  return {false, grad_norm.norm, true};
}

at::Tensor Updater::found_inf() const {
  const std::optional<UpdateResult>& plain = fusion_->plain;
  return plain ? at::scalar_tensor(!plain->is_applied, at::kBool) : fusion_->engine->found_inf();
}

bool Updater::was_queued() const { return !fusion_->plain && fusion_->device.value_or(at::kCPU).is_cuda(); }

}  // namespace hookline
