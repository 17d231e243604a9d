#pragma once

#include <torch/nn/module.h>

#include <hookline/models/chain.h>
#include <hookline/models/options.h>

namespace hookline {

// The built-in models are put together from functions. Each `add_` registers a module under upstream's name, and
// returns what it computes, so the names that a checkpoint needs do not dictate the classes.

/// A child that only holds others.
torch::nn::Module& add_group(torch::nn::Module& owner, const std::string& name);

/// Padded so that only the stride changes the size.
struct ConvShape {
  int64_t inputs;
  int64_t outputs;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t groups = 1;
  bool has_bias = false;
};

Layer add_conv(torch::nn::Module& owner, const std::string& name, const ConvShape& shape);
Layer add_linear(torch::nn::Module& owner, const std::string& name, int64_t inputs, int64_t outputs,
                 bool has_bias = true);

/// A `norm_cfg`.
struct Norm {
  /// `types` are those that fit the place. The first is the default.
  Norm(const Config& config, const std::vector<std::string>& types, double usual_eps = 1e-5);

  /// What upstream calls such a layer: "bn", "gn" or "ln", and a number.
  std::string name(std::string_view number = "") const;
  Layer add_to(torch::nn::Module& owner, const std::string& child, int64_t channels) const;

  std::string type;
  double eps;
  double momentum = 0.1;
  int64_t groups = 1;
  bool is_affine = true;
  bool is_trained;
  /// Whether it normalises vectors, and not images.
  bool is_flat;
  /// Where the config sets `groups`.
  Location groups_place;
};

Norm read_image_norm(const Config& config);
/// An `act_cfg`. It may overwrite its input.
Layer read_activation(const Config& config, const char* usual);

/// mmcv's ConvModule: a child with "conv", drawn as He et al. do, and perhaps a norm, and then the activation.
Layer add_conv_module(torch::nn::Module& owner, const std::string& name, const ConvShape& shape, const Norm* norm,
                      const Layer& activation);

/// A part's `conv_cfg`, `norm_cfg` and `act_cfg`, of which the last two may be null.
struct ConvStyle {
  ConvStyle(const Config& config, bool has_norm_by_default);

  /// A ConvModule, which has a bias if it has no norm.
  Layer add_to(torch::nn::Module& owner, const std::string& name, ConvShape shape) const;

  std::optional<Norm> norm;
  Layer activation;
};

at::Tensor resize_bilinear(const at::Tensor& maps, at::IntArrayRef size, bool align_corners);

// These two act while `owner` is in training mode, and are empty at a rate of 0.
Layer dropout(const torch::nn::Module& owner, double rate);
/// Stochastic depth: drops whole samples.
Layer drop_path(const torch::nn::Module& owner, double rate);

/// Marks all that `owner` has as a block for FSDP, which `body` uses.
Layer as_block(torch::nn::Module& owner, Layer body, bool recomputes = false);

/// From N x C x ... to N x C.
at::Tensor average_positions(const at::Tensor& features);

/// The nearest multiple of 8 that loses at most a tenth.
int64_t round_channels(double channels);

/// In the weights' type, from data of any other. Half precision stays where autocast deals with it.
at::Tensor as_float(const at::Tensor& data);

}  // namespace hookline
