// Reading a recipe with the host's components in place of those that the built-in ones cannot be.

#include <algorithm>

#include <hookline/core/config/node.h>
#include <hookline/core/log.h>
#include <hookline/recipe/host.h>
#include <hookline/recipe/plan.h>

namespace hookline {
namespace {

/// With marks of its own for what has been read.
ConfigNode::Ptr deep_copy(const ConfigNode& node) {
  auto copy = std::make_shared<ConfigNode>(node);
  if (node.asked) copy->asked = std::make_shared<OrderedMap<bool>>(*node.asked);
  for (auto& [key, child] : copy->children) child = deep_copy(*child);
  return copy;
}

/// The file or flag that gave the longest part of a dotted path.
std::string origin_of(const Config& config, const std::string& path) {
  ConfigNode::Ptr node = ConfigNode::of(config);
  for (const std::string& key : split(path, '.')) {
    if (!node->children.contains(key)) break;
    node = node->children.at(key);
  }
  return node->origin->name;
}

void log_sources(const std::vector<ComponentSource>& components) {
  OrderedMap<std::vector<std::string>> keys;
  for (const ComponentSource& component : components) {
    if (!component.reasons.empty()) keys[component.source].push_back(component.key);
  }
  for (const auto& [source, hosted] : keys) log_info("From ", source, ": ", join(hosted));
}

}  // namespace

std::unique_ptr<Recipe::Plan> Recipe::Plan::read_with_host(const Config& config, Registries& registries,
                                                           const RecipeOptions& options) {
  Host& host = *registries.context.host;
  const ConfigNode::Ptr unread = deep_copy(*ConfigNode::of(config));
  std::vector<Finding> all_faults;
  Substitution substitution;
  // One fault may hide another, so this goes on until the host has nothing more to replace.
  for (Config view = config;;) {
    auto plan = std::make_unique<Plan>();
    std::vector<Finding> findings;
    try {
      const FindingDiversion hold_back([&](const Finding& finding) { findings.push_back(finding); });
      plan->read(view, config, substitution.follows_toolbox, registries, options);
    } catch (const ConfigErrors& errors) {
      std::ranges::copy(errors.findings(), std::back_inserter(findings));
      std::ranges::copy(errors.findings(), std::back_inserter(all_faults));
    }
    const Dict applied = std::move(substitution.settings);
    substitution = host.substitute(config, all_faults, options);
    if (Value(applied) != Value(substitution.settings)) {
      host.add_types(registries);
      view = Config(deep_copy(*unread));
      for (const auto& [key, value] : substitution.settings) view.set(key, value, origin_of(config, key));
      continue;
    }

    for (const Finding& finding : substitution.findings)
      findings.emplace_back(finding).origin = origin_of(config, finding.key);
    ProblemList problems;
    for (const Finding& finding : findings) {
      finding.kind == Finding::Kind::unsupported
          ? problems.add_finding(finding)
          : Location{finding.origin, finding.key}.report(finding.kind, finding.message);
    }
    if (!problems.messages().empty()) throw ConfigErrors(problems);
    plan->components = substitution.components;
    log_sources(plan->components);
    return plan;
  }
}

}  // namespace hookline
