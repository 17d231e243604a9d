#include <hookline/runner/prepared_model.h>

#include <hookline/core/device.h>
#include <hookline/optim/half_emulation.h>
#include <hookline/parallel/strategies.h>
#include <hookline/parallel/sync_batch_norm.h>
#include <hookline/runner/rank_values.h>

namespace hookline {
namespace {

Dict describe_model(ParameterTable& parameters) {
  Dict tensors;
  const auto add = [&](const std::string& name, const at::Tensor& tensor) {
    tensors.set(name, concat('#', tensors.size(), ' ', tensor.scalar_type(), tensor.sizes(), tensor.strides(),
                             tensor.requires_grad() ? "" : " frozen"));
  };
  for (const Parameter& parameter : parameters) add(parameter.name, parameter.value);
  for (const auto& [name, buffer] : parameters.buffers()) add(name, buffer);
  return tensors;
}

}  // namespace

PreparedModel::PreparedModel(std::shared_ptr<Model> model, const RunnerOptions& options, const World& world)
    : world_(world),
      parallel_(options.parallel),
      device_(resolve_device(options.device, world.local_rank())),
      random_state_{device_, options.generators},
      module_(std::move(model)),
      is_channels_last_(options.channels_last.value_or(module_->prefers_channels_last())),
      parameters_(*module_, device_, is_channels_last_) {}

void PreparedModel::distribute() {
  require_same(world_, describe_model(parameters_), "model");
  std::vector<Parameter*> all;
  std::vector<at::Tensor> weights;
  for (Parameter& parameter : parameters_) {
    all.push_back(&parameter);
    weights.push_back(parameter.value);
  }
  world_.broadcast(weights);
  broadcast_buffers();
  synchronized_norms_ = synchronize_batch_norms(world_, *module_, parallel_.sync_bn);
  strategy_ = is_sharded() ? make_fsdp(world_, *module_, all, parallel_) : make_ddp(world_, all, parallel_);
}

void PreparedModel::restore(bool has_failed) {
  if (has_failed && is_sharded()) return;
  strategy_->release_parameters();
  parameters_.restore_model();
}

void PreparedModel::broadcast_buffers() const {
  std::vector<at::Tensor> buffers;
  for (const auto& [name, buffer] : parameters_.buffers()) buffers.push_back(buffer);
  world_.broadcast(buffers);
}

void PreparedModel::set_precision(const Precision& precision) {
  precision_ = precision;
  parameters_.apply(precision);
  if (precision.is_emulated_on(device_)) half_emulation_ = emulate_half_on_cpu();
}

void PreparedModel::add_optimizer(std::shared_ptr<Optimizer> optimizer, const std::string& name) {
  if (!optimizer) throw Error("add_optimizer needs an optimizer");
  if (!optimizers_.empty() && (name.empty() || optimizers_.contains("") || optimizers_.contains(name))) {
    throw Error("with several optimizers, each needs a name of its own");
  }
  if (optimizer->groups().empty()) optimizer->adopt(parameters_);
  optimizers_.set(name, std::move(optimizer));
}

Optimizer& PreparedModel::optimizer(std::string_view name) const {
  if (optimizers_.empty()) throw Error("the runner has no optimizer; call add_optimizer first");
  if (!name.empty()) return *optimizers_.at(name);
  if (optimizers_.size() > 1) throw Error("there are several optimizers; name one of " + join(optimizers_.keys()));
  return *optimizers_.begin()->second;
}

at::Tensor PreparedModel::gradient(std::string_view name) {
  Parameter& parameter = parameters_.at(name);
  if (!parameter.is_sharded() || !parameter.grad().defined()) return parameter.grad();
  // The shard becomes a view of the full tensor, so that a change to that reaches the update.
  at::Tensor full = parameter.full_tensor(parameter.grad());
  parameter.wide_grad = parameter.local_shard(full);
  return full;
}

}  // namespace hookline
