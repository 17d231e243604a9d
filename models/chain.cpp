#include <hookline/models/chain.h>

#include <hookline/models/kernels/batch_norm.h>

namespace hookline {
namespace {

struct Chain {
  at::Tensor operator()(at::Tensor x) const {
    for (const Layer& layer : layers) x = layer(x);
    return x;
  }

  std::vector<Layer> layers;
};

struct Rectifier {
  at::Tensor operator()(const at::Tensor& x) const {
    // ReLU6's gradient needs the input, so working in place would only add a copy.
    if (kind == simd::Activation::relu6) return at::relu6(x);
    if (kind == simd::Activation::none) return x;
    return in_place ? x.relu_() : x.relu();
  }

  simd::Activation kind = simd::Activation::none;
  bool in_place = true;
};

struct BatchNormLayer {
  at::Tensor operator()(const at::Tensor& x, const at::Tensor& residual = {}) const {
    const torch::nn::BatchNormOptions& options = module->options;
    // Without a momentum, the module keeps a cumulative average.
    if (const std::optional<double> momentum = options.momentum(); momentum && options.track_running_stats()) {
      at::Tensor fused =
          try_batch_norm(x, {module->weight, module->bias, module->running_mean, module->running_var,
                             module->is_training(), *momentum, options.eps(), activation.kind, residual});
      if (fused.defined() && module->is_training()) module->num_batches_tracked += 1;
      if (fused.defined()) return fused;
    }
    const at::Tensor normalized = module->forward(x);
    return activation(residual.defined() ? normalized.add_(residual) : normalized);
  }

  std::shared_ptr<torch::nn::BatchNorm2dImpl> module;
  Rectifier activation = {};
};

/// Null unless the chain ends in a BatchNorm without an activation.
BatchNormLayer* open_batch_norm(Chain& joined) {
  auto* last = joined.layers.empty() ? nullptr : joined.layers.back().target<BatchNormLayer>();
  return last != nullptr && last->activation.kind == simd::Activation::none ? last : nullptr;
}

void append_to(Chain& joined, const Layer& layer) {
  BatchNormLayer* norm = open_batch_norm(joined);
  if (const auto* inner = layer.target<Chain>()) {
    for (const Layer& each : inner->layers) append_to(joined, each);
  } else if (norm != nullptr && layer.target<Rectifier>() != nullptr) {
    norm->activation = *layer.target<Rectifier>();
  } else if (layer) {
    joined.layers.push_back(layer);
  }
}

}  // namespace

Layer chain(const std::vector<Layer>& layers) {
  Chain joined;
  for (const Layer& layer : layers) append_to(joined, layer);
  return joined;
}

Layer with_shortcut(const Layer& branch, const Layer& shortcut, const Layer& activation) {
  Chain head;
  append_to(head, branch);
  const BatchNormLayer* norm = open_batch_norm(head);
  if (norm == nullptr || (activation && activation.target<Rectifier>() == nullptr)) {
    const Layer sum = [head, shortcut](const at::Tensor& x) { return head(x).add_(shortcut(x)); };
    return chain({sum, activation});
  }
  const BatchNormLayer last{norm->module, activation ? *activation.target<Rectifier>() : Rectifier()};
  head.layers.pop_back();
  return [head, shortcut, last](const at::Tensor& x) {
    const at::Tensor change = head(x);
    return last(change, shortcut(x));
  };
}

Layer batch_norm_layer(std::shared_ptr<torch::nn::BatchNorm2dImpl> module) { return BatchNormLayer{std::move(module)}; }

Layer relu_layer(bool in_place) { return Rectifier{simd::Activation::relu, in_place}; }

Layer relu6_layer() { return Rectifier{simd::Activation::relu6}; }

}  // namespace hookline
