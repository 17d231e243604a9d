#include <algorithm>

#include <hookline/core/model.h>
#include <hookline/optim/grouping.h>
#include <hookline/optim/groupings/groupings.h>

namespace hookline {
namespace {

/// `set_var_bias_nowd`: no weight decay for vectors, biases, and whatever the named parts of the model exempt.
class NoDecayGrouping final : public Grouping {
 public:
  explicit NoDecayGrouping(const Config& config) : parts_(config.get<std::vector<std::string>>("set_var_bias_nowd")) {}

  std::vector<ParamGroup> split(const std::vector<Parameter*>& parameters, const Dict& defaults,
                                const Model& model) const override {
    std::vector<std::string> keywords;
    for (const std::string& part : parts_) std::ranges::copy(model.no_weight_decay(part), std::back_inserter(keywords));
    ParamGroup decayed{.options = defaults};
    ParamGroup exempt{.options = defaults};
    exempt.options.set("weight_decay", 0.0);
    for (Parameter* parameter : parameters) {
      if (!parameter->value.requires_grad()) continue;
      const bool is_exempt =
          parameter->value.dim() == 1 || parameter->name.ends_with(".bias") ||
          std::ranges::any_of(keywords, [&](const std::string& keyword) { return contains(parameter->name, keyword); });
      (is_exempt ? exempt : decayed).members.push_back({parameter});
    }
    return {decayed, exempt};
  }

 private:
  std::vector<std::string> parts_;
};

}  // namespace

void add_no_decay_grouping(Registry<Grouping>& registry) {
  registry.add<NoDecayGrouping>("NoDecayOptimizerConstructor");
}

}  // namespace hookline
