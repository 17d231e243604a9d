#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include <hookline/core/batch.h>
#include <hookline/core/value.h>
#include <hookline/parallel/parameter.h>

namespace hookline {

class Model;
struct Precision;

/// How a saved `state_dict` differs from a model.
struct HOOKLINE_API WeightMismatch {
  bool empty() const { return missing.empty() && unexpected.empty() && misshapen.empty(); }
  std::string describe() const;

  std::vector<std::string> missing;
  std::vector<std::string> unexpected;
  std::vector<std::string> misshapen;
  size_t matched = 0;
};

/// A model's parameters and buffers under their original names. Optimizers, hooks and checkpoints all go through
/// it, so none of them depends on whether precision or sharding was applied before or after it was built.
class HOOKLINE_API ParameterTable {
 public:
  /// Moves the model to the device first.
  ParameterTable(Model& model, c10::Device device, bool channels_last);
  ParameterTable(const ParameterTable&) = delete;
  ParameterTable& operator=(const ParameterTable&) = delete;

  auto begin() { return parameters_.begin(); }
  auto end() { return parameters_.end(); }
  size_t size() const { return parameters_.size(); }
  /// By any of a parameter's names.
  Parameter& at(std::string_view name) { return parameters_[index_of_.at(name)]; }
  /// Null if there is none.
  const Parameter* find(std::string_view name) const {
    return index_of_.contains(name) ? &parameters_[index_of_.at(name)] : nullptr;
  }
  const TensorMap& buffers() const;
  /// It rises whenever the model has put another tensor in the place of a buffer.
  int64_t reassignments() const;
  bool model_writes_buffers() const;

  /// Halves the weights if the precision asks for it. Masters are the fp32 weights themselves.
  void apply(const Precision& precision);

  /// Undoes that and any sharding, so that the model can be used without the table. Every rank must call it.
  void restore_model();

  /// Every parameter and buffer, never in half precision. The tensors are live, not copies. Under FSDP they are
  /// gathered instead, so every rank must call it.
  Dict state_dict() const;
  /// The same, with what `Parameter::for_saving` gives in place of gathered tensors.
  Dict state_dict_for_saving() const;
  WeightMismatch compare(const Dict& state_dict) const;
  /// Copies the entries that match, and skips the rest.
  void load(const Dict& state_dict);

 private:
  using Completion = at::Tensor (Parameter::*)(const at::Tensor&) const;

  Dict collect(Completion complete) const;
  /// Undefined if there is no parameter or buffer of this name.
  at::Tensor find_tensor(std::string_view name) const;
  /// In fp32 if it is in half, with the original of each element that the model has not changed.
  at::Tensor full_precision_buffer(std::string_view name) const;

  Model* model_;
  std::vector<Parameter> parameters_;
  OrderedMap<size_t> index_of_;
  /// The parameters that `apply` has cast, and the originals of the buffers.
  std::set<std::string> halved_;
  TensorMap original_buffers_;
  // These follow the model.
  mutable TensorMap buffers_;
  /// Every name in PyTorch's order: each module's parameters, then its buffers.
  mutable OrderedMap<ModuleKind> kinds_;
  mutable int64_t reassignments_ = 0;
};

}  // namespace hookline
