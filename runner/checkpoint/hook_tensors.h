#pragma once

// What a checkpoint's plain copies of the hooks' tensors leave out. Not part of the public API.

#include <map>
#include <set>
#include <string>

#include <hookline/optim/parameter_table.h>

namespace hookline {

/// A record of each tensor in the hooks' states, by its path: its device, its layout, and who shares its memory.
/// `states` must hold the only references besides the hooks' own.
Dict describe_hook_tensors(const Dict& states, ParameterTable& parameters);

/// Turns the tensors that were read from a checkpoint into what they were.
class HookTensors {
 public:
  HookTensors(ParameterTable& parameters, c10::Device device) : parameters_(parameters), device_(device) {}

  /// `records` is null if the checkpoint has none.
  void expect(const Dict& states, const Value& records);
  void forget();
  /// A State::Restorer.
  Value restore(const Value& saved, const std::function<Value()>& current);

 private:
  at::Tensor restore_one(const at::Tensor& saved, const at::Tensor& current);
  at::Tensor view_of_model(const at::Tensor& saved, const Value& record) const;
  bool can_write_into(const at::Tensor& current, const at::Tensor& saved) const;

  ParameterTable& parameters_;
  c10::Device device_;
  /// By the tensor as it was read, which is kept so that its address is not used again.
  std::map<const void*, std::pair<at::Tensor, Value>> records_;
  /// The first tensor that was restored of those that shared a storage, by the number of that storage.
  std::map<int64_t, at::Tensor> storages_;
  std::set<const void*> written_;
};

}  // namespace hookline
