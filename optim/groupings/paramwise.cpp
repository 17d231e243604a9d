#include <algorithm>
#include <cmath>

#include <hookline/core/log.h>
#include <hookline/core/model.h>
#include <hookline/optim/grouping.h>
#include <hookline/optim/groupings/group_options.h>
#include <hookline/optim/groupings/groupings.h>

namespace hookline {
namespace {

std::optional<double> read_factor(const Config& config, const char* key) {
  const std::optional<double> factor = config.get_optional<double>(key);
  config.require(factor.value_or(0) >= 0, key, "must not be negative");
  return factor;
}

/// `paramwise_cfg`: multipliers by a piece of the name, or else by the kind of parameter. One group a parameter.
class ParamwiseGrouping final : public Grouping {
 public:
  explicit ParamwiseGrouping(const Config& config)
      : config_(config.section("paramwise_cfg")),
        bias_lr_(read_factor(config_, "bias_lr_mult")),
        bias_decay_(read_factor(config_, "bias_decay_mult")),
        norm_decay_(read_factor(config_, "norm_decay_mult")),
        depthwise_decay_(read_factor(config_, "dwconv_decay_mult")),
        flat_decay_(read_factor(config_, "flat_decay_mult")),
        layer_decay_(read_factor(config_, "layer_decay_rate")),
        unset_falls_through_(config_.get("unset_falls_through", flat_decay_ || layer_decay_)) {
    config_.require(unset_falls_through_ || !flat_decay_, "unset_falls_through", "must be true with flat_decay_mult");
    if (!config_.get("bypass_duplicate", true)) {
      config_.locate("bypass_duplicate").warn("has no effect; a tied parameter is always grouped once");
    }
    if (config_.has("_delete") && config_.get<bool>("_delete")) {
      config_.locate("_delete").warn("has no effect, here or upstream; it is a misspelling of _delete_");
    }
    const Config custom = config_.section("custom_keys");
    for (const std::string& key : custom.keys()) custom_keys_.emplace_back(key, GroupOptions(custom.section(key)));
    // The longest key wins, and of equal lengths the first in the alphabet.
    std::ranges::sort(custom_keys_, {},
                      [](const auto& entry) { return std::pair(-std::ssize(entry.first), entry.first); });
  }

  void check(const Dict& defaults) const override {
    for (const auto& [key, options] : custom_keys_) options.check(defaults);
    for (const char* key : {"bias_decay_mult", "norm_decay_mult", "dwconv_decay_mult", "flat_decay_mult"}) {
      config_.require(!config_.has(key) || defaults.contains("weight_decay"), key, "the optimizer has no weight decay");
    }
  }

  std::vector<ParamGroup> split(const std::vector<Parameter*>& parameters, const Dict& defaults,
                                const Model& model) const override {
    for (const auto& entry : custom_keys_) {
      if (std::ranges::any_of(parameters, [&](const Parameter* parameter) { return matches(*parameter, entry.first); }))
        continue;
      entry.second.config().locate().warn("matches no parameter");
    }
    std::vector<ParamGroup> groups;
    for (Parameter* parameter : parameters) {
      groups.push_back({{{parameter}}, defaults});
      if (!parameter->value.requires_grad()) continue;
      apply_multipliers(*parameter, defaults, groups.back());
      if (layer_decay_) groups.back().set_lr(groups.back().lr() * layer_factor(*parameter, model, *layer_decay_));
    }
    return groups;
  }

 private:
  /// Upstream matches against "module.name", which for a parameter of the model itself is ".name".
  static bool matches(const Parameter& parameter, const std::string& key) {
    return contains(contains(parameter.name, ".") ? parameter.name : "." + parameter.name, key);
  }

  void apply_multipliers(const Parameter& parameter, const Dict& defaults, ParamGroup& group) const {
    for (const auto& [key, options] : custom_keys_) {
      if (matches(parameter, key)) return options.apply(defaults, group.options);
    }
    const bool is_bias = parameter.name == "bias" || parameter.name.ends_with(".bias");
    if (is_bias && !parameter.is_norm()) group.set_lr(group.lr() * bias_lr_.value_or(1));
    if (const std::optional<double> factor = decay_factor(parameter, is_bias)) {
      group.options.set("weight_decay", group.number("weight_decay") * *factor);
    }
  }

  std::optional<double> decay_factor(const Parameter& parameter, bool is_bias) const {
    const bool is_depthwise = parameter.kind == ModuleKind::depthwise_conv;
    if (!unset_falls_through_) {
      if (parameter.is_norm()) return norm_decay_;
      if (is_depthwise) return depthwise_decay_;
      return is_bias ? bias_decay_ : std::nullopt;
    }
    if (parameter.is_norm() && norm_decay_) return norm_decay_;
    if (is_bias && bias_decay_) return bias_decay_;
    if (is_depthwise && depthwise_decay_) return depthwise_decay_;
    return parameter.value.dim() == 1 ? flat_decay_ : std::nullopt;
  }

  double layer_factor(const Parameter& parameter, const Model& model, double rate) const {
    const std::optional<LayerDepth> depth = model.layer_depth(parameter.name);
    if (!depth) {
      config_.locate("layer_decay_rate")
          .fail("the model gives no depth for ", parameter.name, "; override Model::layer_depth, or use custom_keys");
    }
    return std::pow(rate, depth->count - 1 - depth->layer);
  }

  Config config_;
  std::optional<double> bias_lr_;
  std::optional<double> bias_decay_;
  std::optional<double> norm_decay_;
  std::optional<double> depthwise_decay_;
  std::optional<double> flat_decay_;
  std::optional<double> layer_decay_;
  bool unset_falls_through_;
  std::vector<std::pair<std::string, GroupOptions>> custom_keys_;
};

}  // namespace

void add_paramwise_grouping(Registry<Grouping>& registry) {
  registry.add<ParamwiseGrouping>("DefaultOptimizerConstructor");
}

}  // namespace hookline
