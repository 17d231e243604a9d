#include <hookline/models/builtins.h>
#include <hookline/models/layers.h>
#include <hookline/models/parts.h>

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
  explicit ClsBatchNormNeck(const Config& config) : Neck(Initializer(config)) {
    Norm norm({}, {"BN1d"}, config.get("eps", 1e-6));
    norm.is_affine = config.get("affine", false);
    norm_ = norm.add_to(*this, "bn", read_count(config, "input_features"));
  }

  at::Tensor forward(const at::Tensor& features) override { return norm_(features); }

 private:
  Layer norm_;
};

}  // namespace

void add_necks(Registry<Neck>& registry) {
  registry.add<GlobalAveragePooling>("GlobalAveragePooling");
  registry.add<ClsBatchNormNeck>("ClsBatchNormNeck");
}

}  // namespace hookline
