#pragma once

#include <hookline/core/config.h>
#include <hookline/core/model.h>

namespace hookline {

/// An `init_cfg`: rules that draw the weights of kinds of layers, and files that weights come from.
class HOOKLINE_API Initializer {
 public:
  Initializer() = default;
  /// Reads `init_cfg` from `config`. `usual` is the default if the key is absent, and not if it is null.
  explicit Initializer(const Config& config, const Value& usual = {});

  /// The rules, in order. The files are left to the runner.
  void apply(torch::nn::Module& module) const;
  bool has_rules() const { return !rules_.empty(); }
  /// For Model::pretrained. `part` is what comes before the module's names in the model.
  std::vector<PretrainedWeights> pretrained(const std::string& part) const;

 private:
  std::vector<std::function<void(torch::nn::Module&)>> rules_;
  std::vector<PretrainedWeights> files_;
};

/// Fills a tensor from a normal distribution that is cut off at `low` and `high`.
HOOKLINE_API void fill_truncated_normal(const at::Tensor& tensor, double deviation, double mean = 0, double low = -2,
                                        double high = 2);

}  // namespace hookline
