#pragma once

#include <torch/nn/module.h>

#include <hookline/parallel/parameter.h>

namespace hookline {

/// Holds the tensors of a module that exists only in Python, and says what kind it was.
struct HOOKLINE_API PlaceholderModule : torch::nn::Module {
  PlaceholderModule(ModuleKind kind, bool is_conv2d) : kind(kind), is_conv2d(is_conv2d) {}

  /// Of a BatchNorm: sets its momentum, and returns the one before.
  virtual std::optional<double> exchange_momentum(std::optional<double> momentum) { return momentum; }

  ModuleKind kind;
  bool is_conv2d;
};

}  // namespace hookline
