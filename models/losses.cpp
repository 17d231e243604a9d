#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/tensor.h>

#include <hookline/models/builtins.h>
#include <hookline/models/labels.h>
#include <hookline/models/parts.h>

namespace hookline {
namespace {

/// Softmax cross-entropy. As upstream, class weights do not enter the mean's divisor.
class CrossEntropyLoss final : public Loss {
 public:
  explicit CrossEntropyLoss(const Config& config)
      : weight_(config.get("loss_weight", 1.0)), class_weights_(config.get<std::vector<float>>("class_weight", {})) {
    for (const char* key : {"use_sigmoid", "use_soft"}) {
      config.require(!config.get(key, false), key, "only softmax with hard labels is supported; set it to false");
    }
    config.choice("reduction", {"mean"});
  }

  at::Tensor compute(const at::Tensor& scores, const at::Tensor& labels) const override {
    const at::Tensor wide = scores.to(at::kFloat);
    const at::Tensor weights = class_weights_.empty() ? at::Tensor() : at::tensor(class_weights_, wide.options());
    const at::Tensor sum = at::cross_entropy_loss(wide, class_indices(labels, scores), weights, at::Reduction::Sum);
    return sum * (weight_ / static_cast<double>(scores.size(0)));
  }

 private:
  double weight_;
  std::vector<float> class_weights_;
};

}  // namespace

void add_cross_entropy(Registry<Loss>& registry) { registry.add<CrossEntropyLoss>("CrossEntropyLoss"); }

}  // namespace hookline
