#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <hookline/core/batch.h>
#include <hookline/core/value.h>

namespace hookline {

class Model;
struct Precision;

/// The kind of module that owns a tensor, as far as per-parameter options and precision care.
enum class ModuleKind : uint8_t { other, batch_norm, other_norm, depthwise_conv };

/// A row of the parameter table.
struct HOOKLINE_API Parameter {
  /// What an optimizer updates: the master if there is one.
  const at::Tensor& weight() const { return master.defined() ? master : value; }
  /// Call after writing to `weight()`, so that the model sees the change.
  void publish() const;

  /// Undefined if no backward pass has reached the parameter since the last update.
  const at::Tensor& grad() const { return wide_grad.defined() ? wide_grad : value.grad(); }
  void set_grad(const at::Tensor& gradient);
  void clear_grad();
  /// Makes a sparse gradient dense. With `widen`, also moves a half-precision gradient into an fp32 sum.
  void settle_grad(bool widen);

  bool is_half() const { return c10::isReducedFloatingType(value.scalar_type()); }
  bool is_norm() const { return kind == ModuleKind::batch_norm || kind == ModuleKind::other_norm; }

  /// A tied parameter has one row, under the first of its names.
  std::string name;
  size_t index = 0;
  ModuleKind kind = ModuleKind::other;
  /// What the model computes with.
  at::Tensor value;
  /// The fp32 original of a half-precision `value`, if master weights are on.
  at::Tensor master;
  at::Tensor wide_grad;
};

/// How a saved `state_dict` differs from a model.
struct HOOKLINE_API WeightMismatch {
  bool empty() const { return missing.empty() && unexpected.empty() && misshapen.empty(); }
  std::string describe() const;

  std::vector<std::string> missing;
  std::vector<std::string> unexpected;
  std::vector<std::string> misshapen;
  size_t matched = 0;
};

/// A model's parameters and buffers under their original names. Optimizers, hooks and checkpoints all go through its
/// rows, so none of them depends on whether precision was applied before or after it was built.
class HOOKLINE_API ParameterTable {
 public:
  /// Moves the model to the device first.
  ParameterTable(Model& model, c10::Device device, bool channels_last);
  ParameterTable(const ParameterTable&) = delete;
  ParameterTable& operator=(const ParameterTable&) = delete;

  auto begin() { return rows_.begin(); }
  auto end() { return rows_.end(); }
  size_t size() const { return rows_.size(); }
  /// By any of a parameter's names.
  Parameter& at(std::string_view name) { return rows_[row_of_.at(name)]; }
  const TensorMap& buffers() const { return buffers_; }

  /// Halves the weights if the precision asks for it. Masters are the fp32 weights themselves.
  void apply(const Precision& precision);

  /// Every parameter and buffer, never in half precision. The tensors are live, not copies.
  Dict state_dict() const;
  WeightMismatch compare(const Dict& state_dict) const;
  /// Copies the entries that match, and passes over the rest.
  void load(const Dict& state_dict);

 private:
  at::Tensor find_weight(std::string_view name) const;

  std::vector<Parameter> rows_;
  OrderedMap<size_t> row_of_;
  TensorMap buffers_;
  /// Every name in PyTorch's order: each module's parameters, then its buffers.
  OrderedMap<ModuleKind> kinds_;
};

}  // namespace hookline
