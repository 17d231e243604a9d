#pragma once

#include <functional>
#include <vector>

#include <torch/csrc/autograd/edge.h>

#include <hookline/parallel/parameter.h>

namespace hookline {

/// Tells a strategy when autograd has finished a parameter's gradient.
class GradientHooks {
 public:
  /// The callback gets an index into `trainable()`.
  GradientHooks(std::vector<Parameter*> parameters, std::function<void(size_t)> on_gradient)
      : parameters_(std::move(parameters)), on_gradient_(std::move(on_gradient)) {}
  GradientHooks(const GradientHooks&) = delete;
  GradientHooks& operator=(const GradientHooks&) = delete;
  ~GradientHooks() { detach(); }

  /// Call it before each forward pass: precision and hooks may have changed the parameters' types, or frozen some.
  /// Returns whether they have.
  bool refresh();

  const std::vector<Parameter*>& trainable() const { return trainable_; }
  /// Within a backward pass: whether its graph leads to this parameter.
  bool is_in_graph(size_t index) const;

 private:
  void detach();

  std::vector<Parameter*> parameters_;
  std::function<void(size_t)> on_gradient_;
  std::vector<Parameter*> trainable_;
  /// A tensor holds its gradient's accumulator only weakly.
  std::vector<torch::autograd::Edge> accumulators_;
  std::vector<uintptr_t> keys_;
};

/// Within a backward pass: runs the action when the pass has ended, after those that were queued before.
void after_backward(std::function<void()> action);

}  // namespace hookline
