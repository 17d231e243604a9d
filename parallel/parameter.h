#pragma once

#include <cstdint>
#include <string>

#include <ATen/core/Tensor.h>

#include <hookline/core/api.h>

namespace hookline {

class World;

/// The kind of module that owns a tensor, as far as per-parameter options and precision care.
enum class ModuleKind : uint8_t { other, batch_norm, other_norm, depthwise_conv };

/// One parameter as this rank holds it.
/// Under FSDP, `weight()`, `grad()` and whatever is made like them are flat shards, which may be empty.
struct HOOKLINE_API Parameter {
  /// What an optimizer updates: the master if there is one.
  const at::Tensor& weight() const { return master.defined() ? master : value; }
  /// Call after writing to `weight()`, so that the model sees the change.
  void copy_master_to_model() const;
  /// The other way: the master takes over the elements that the model has written to `value`, as a momentum encoder
  /// does in its forward pass. The others keep their precision.
  void update_master() const;
  /// Whether the master was written to since the last `copy_master_to_model`.
  bool is_master_ahead() const { return master.defined() && !is_sharded() && master._version() != copied_version; }
  /// Writes to `weight()` and copies it to the model. Like `set_grad`, it takes a full tensor or this rank's shard of
  /// one.
  void set_weight(const at::Tensor& tensor) const;

  /// Undefined if no backward pass has reached the parameter since the last update.
  const at::Tensor& grad() const { return wide_grad.defined() || is_sharded() ? wide_grad : value.grad(); }
  void set_grad(const at::Tensor& gradient);
  void clear_grad();
  /// Makes a sparse gradient dense. With `in_fp32`, also moves a half-precision gradient into an fp32 sum.
  void accumulate_grad(bool in_fp32);

  /// Gives `value` a half-precision type.
  void halve(c10::ScalarType type, bool keeps_master);
  bool is_half() const { return c10::isReducedFloatingType(value.scalar_type()); }
  bool is_norm() const { return kind == ModuleKind::batch_norm || kind == ModuleKind::other_norm; }
  /// The type of its optimizer state, and of sums of its gradients.
  c10::ScalarType wide_type() const { return is_half() ? at::kFloat : value.scalar_type(); }

  // Between tensors like `weight()` and tensors of the parameter's own shape. Unless it is sharded, these return their
  // argument, so code that uses them works under every strategy.

  bool is_sharded() const { return shard_world != nullptr; }
  /// Gathers the ranks' shards. Every rank must call it.
  at::Tensor full_tensor(const at::Tensor& shard) const;
  /// A tensor that is a shard already is returned as it is.
  at::Tensor local_shard(const at::Tensor& full) const;
  /// For a hook's state: a checkpoint gets the full tensor, gathered only while it is being written.
  at::Tensor for_saving(const at::Tensor& shard) const;
  /// The 2-norm of the full tensor. Every rank must call it.
  at::Tensor norm(const at::Tensor& shard) const;

  HOOKLINE_RELEASED_NAMES_OF_PARAMETER

  /// A tied parameter is listed once, under the first of its names.
  std::string name;
  size_t index = 0;
  ModuleKind kind = ModuleKind::other;
  /// What the model computes with. Under FSDP it keeps its shape, and has data only while its block is gathered.
  at::Tensor value;
  /// The fp32 original of a half-precision `value` if master weights are on, and this rank's shard under FSDP.
  at::Tensor master;
  at::Tensor wide_grad;
  /// The ranks that it is sharded over, if it is.
  const World* shard_world = nullptr;
  /// The master's version counter at the last `copy_master_to_model`.
  mutable int64_t copied_version = 0;
};

}  // namespace hookline
