#pragma once

#include <memory>
#include <vector>

#include <hookline/core/dataset.h>
#include <hookline/core/registries.h>

namespace hookline {

/// The transforms under a dataset's `pipeline` key, applied in order.
class HOOKLINE_API Pipeline final : public Transform {
 public:
  Pipeline() = default;
  Pipeline(const Config& dataset_config, const Registries& registries);

  void apply(Sample& sample, Random& random) const override;

 private:
  struct Step {
    std::shared_ptr<const Transform> transform;
    std::string place;
  };

  std::vector<Step> steps_;
};

}  // namespace hookline
