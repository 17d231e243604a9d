#pragma once

#include <hookline/core/model.h>
#include <hookline/formats/pth.h>
#include <hookline/optim/optimizer.h>
#include <hookline/optim/precision.h>
#include <hookline/runner/random_state.h>

namespace hookline {

/// A model on its device, with the precision, the strategy and the optimizers that train it.
class PreparedModel {
 public:
  PreparedModel(std::shared_ptr<Model> model, const RunnerOptions& options, const World& world);

  /// Checks that the ranks have one model, gives them all rank 0's weights, and starts DDP or FSDP.
  void distribute();
  /// See RunnerOptions::restores_model.
  void restore(bool has_failed);
  void broadcast_buffers() const;
  void set_precision(const Precision& precision);
  void add_optimizer(std::shared_ptr<Optimizer> optimizer, const std::string& name);

  Model& module() const { return *module_; }
  c10::Device device() const { return device_; }
  const RandomState& random_state() const { return random_state_; }
  bool is_channels_last() const { return is_channels_last_; }
  bool is_sharded() const { return world_.is_launched() && parallel_.sharding != Sharding::none; }
  /// A rank that keeps only shards should not read whole files.
  Tensors how_to_read() const { return is_sharded() ? Tensors::map : Tensors::load; }
  const ParallelOptions& parallel() const { return parallel_; }
  ParameterTable& parameters() { return parameters_; }
  Strategy& strategy() const { return *strategy_; }
  const Precision& precision() const { return precision_; }
  const OrderedMap<std::shared_ptr<Optimizer>>& optimizers() const { return optimizers_; }
  /// The name may be empty if there is only one.
  Optimizer& optimizer(std::string_view name) const;
  /// See Runner.
  at::Tensor gradient(std::string_view name);

 private:
  const World& world_;
  ParallelOptions parallel_;
  c10::Device device_;
  RandomState random_state_;
  std::shared_ptr<Model> module_;
  bool is_channels_last_;
  ParameterTable parameters_;
  std::shared_ptr<void> synchronized_norms_;
  std::shared_ptr<Strategy> strategy_ = std::make_shared<Strategy>();
  Precision precision_;
  std::shared_ptr<void> half_emulation_;
  OrderedMap<std::shared_ptr<Optimizer>> optimizers_;
};

}  // namespace hookline
