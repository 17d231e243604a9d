#include <hookline/core/log.h>
#include <hookline/optim/grouping.h>
#include <hookline/optim/groupings/group_options.h>
#include <hookline/optim/groupings/groupings.h>
#include <hookline/optim/regex.h>

namespace hookline {
namespace {

/// `paramwise_options`: options by regular expression. Every match applies, and a later one wins. One group a
/// parameter.
class RegexGrouping final : public Grouping {
 public:
  explicit RegexGrouping(const Config& config) {
    const Config rules = config.section("paramwise_options");
    for (const std::string& pattern : rules.keys()) {
      const auto options = rules.get<Config>(pattern);
      if (pattern == "custom_keys" || pattern.ends_with("_mult") || options.kind() != Value::Kind::dict) {
        // Public recipes have such keys. As patterns they match nothing, so upstream trains without them.
        options.value();
        options.locate().warn("has no effect here, where keys are patterns; it belongs in paramwise_cfg");
        continue;
      }
      const GroupOptions parsed(options);
      rules_.emplace_back(citing(options, [&] { return Regex(pattern); }), parsed);
    }
  }

  void check(const Dict& defaults) const override {
    for (const auto& [regex, options] : rules_) options.check(defaults);
  }

  std::vector<ParamGroup> split(const std::vector<Parameter*>& parameters, const Dict& defaults,
                                const Model& /*model*/) const override {
    std::vector<ParamGroup> groups;
    groups.reserve(parameters.size());
    for (Parameter* parameter : parameters) groups.push_back({{{parameter}}, defaults});
    for (const auto& rule : rules_) {
      bool is_used = false;
      for (ParamGroup& group : groups) {
        const Parameter& parameter = *group.members.front().parameter;
        if (!citing(rule.second.config(), [&] { return rule.first.search(parameter.name); })) continue;
        is_used = true;
        if (parameter.value.requires_grad()) rule.second.apply(defaults, group.options);
      }
      if (!is_used) rule.second.config().locate().warn("matches no parameter");
    }
    return groups;
  }

 private:
  template <class Action>
  static std::invoke_result_t<Action> citing(const Config& place, const Action& action) {
    try {
      return action();
    } catch (const Error& error) {
      place.fail(error.what());
    }
  }

  std::vector<std::pair<Regex, GroupOptions>> rules_;
};

}  // namespace

void add_regex_grouping(Registry<Grouping>& registry) { registry.add<RegexGrouping>("RegexOptimizerConstructor"); }

}  // namespace hookline
