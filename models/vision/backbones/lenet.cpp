#include <torch/nn/modules.h>

#include <hookline/models/builtins.h>
#include <hookline/models/kernels/average_pool.h>
#include <hookline/models/kernels/tanh.h>
#include <hookline/models/vision/parts.h>

namespace hookline {
namespace {

namespace nn = torch::nn;

nn::Functional tanh_module() { return nn::Functional(fast_tanh); }
nn::Functional halving_module() { return nn::Functional(average_pool, 2); }

/// LeNet-5 for grey 32x32 images. Without `num_classes` it ends at its 120 features.
class LeNet5 final : public Backbone {
 public:
  struct Options {
    explicit Options(const Config& config) : classes(config.get("num_classes", -1)), initializer(config) {}

    int classes;
    Initializer initializer;
  };

  explicit LeNet5(const Options& options)
      : Backbone(options.initializer),
        features_(register_module(
            "features", nn::Sequential(nn::Conv2d(1, 6, 5), tanh_module(), halving_module(), nn::Conv2d(6, 16, 5),
                                       tanh_module(), halving_module(), nn::Conv2d(16, 120, 5), tanh_module()))) {
    if (options.classes <= 0) return;
    classifier_ = nn::Sequential(nn::Linear(120, 84), tanh_module(), nn::Linear(84, options.classes));
    register_module("classifier", classifier_);
  }

  at::Tensor forward(const at::Tensor& images) override {
    if (images.dim() != 4 || images.size(1) != 1 || images.size(2) < 32 || images.size(3) < 32) {
      throw Error(
          concat("LeNet5 takes batches of N x 1 x 32 x 32, got ", images.sizes(),
                 "; load the images with color_type \"grayscale\", and put Resize and ImageToTensor in the pipeline"));
    }
    at::Tensor features = features_->forward(images).flatten(1);
    if (!classifier_) return features;
    if (features.size(1) == 120) return classifier_->forward(features);
    throw Error(concat("LeNet5 with num_classes takes images of 32 x 32, got ", images.sizes(),
                       "; set the pipeline's Resize to 32"));
  }

  std::optional<int64_t> classes() const override {
    return classifier_ ? std::optional(classifier_->at<nn::LinearImpl>(2).options.out_features()) : std::nullopt;
  }

  bool prefers_channels_last() const override { return true; }

 private:
  nn::Sequential features_;
  nn::Sequential classifier_{nullptr};
};

}  // namespace

void add_lenet(Registry<Backbone>& registry) { registry.add<LeNet5>("LeNet5"); }

}  // namespace hookline
