#include <hookline/models/builtins.h>
#include <hookline/models/layers.h>
#include <hookline/models/vision/parts.h>

namespace hookline {
namespace {

class GlobalAveragePooling final : public Neck {
 public:
  explicit GlobalAveragePooling(const Config& config) : dimensions_(config.get("dim", 2)) {
    config.require(dimensions_ >= 1 && dimensions_ <= 3, "dim", "must be 1, 2 or 3");
  }

  at::Tensor forward(const at::Tensor& features) override {
    if (features.dim() == dimensions_ + 2) return average_positions(features);
    throw Error(concat("GlobalAveragePooling with dim ", dimensions_, " got features of shape ", features.sizes(),
                       "; correct dim, or remove the neck"));
  }

 private:
  int dimensions_;
};

/// For linear probing: it puts frozen features on one scale.
class ClsBatchNormNeck final : public Neck {
 public:
  explicit ClsBatchNormNeck(const Config& config)
      : Neck(Initializer(config)), inputs_(read_count(config, "input_features")) {
    const double eps = read_number(config, "eps", 1e-6);
    config.require(eps > 0, "eps", "must be above 0");
    Norm norm({}, {"BN1d"}, eps);
    norm.is_affine = config.get("affine", false);
    norm_ = norm.add_to(*this, "bn", inputs_);
  }

  at::Tensor forward(const at::Tensor& features) override {
    const bool is_flat = features.dim() == 2 || features.dim() == 3;
    if (is_flat && features.size(1) == inputs_) return norm_(features);
    throw Error(concat("ClsBatchNormNeck takes ", inputs_, " features a sample, and got a batch of shape ",
                       features.sizes(),
                       is_flat ? concat("; set the neck's input_features to ", features.size(1))
                               : "; make the neck a GlobalAveragePooling, or choose a backbone that gives vectors"));
  }

 private:
  int64_t inputs_;
  Layer norm_;
};

}  // namespace

void add_necks(Registry<Neck>& registry) {
  registry.add<GlobalAveragePooling>("GlobalAveragePooling");
  registry.add<ClsBatchNormNeck>("ClsBatchNormNeck");
}

}  // namespace hookline
