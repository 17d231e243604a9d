#include <hookline/core/config/node.h>
#include <hookline/recipe/dialects/dialects.h>

namespace hookline {
namespace {

struct ScopeRemover {
  /// The node itself if nothing below it changes.
  ConfigNode::Ptr strip(const ConfigNode::Ptr& node) const {
    ConfigNode::Ptr view = node;
    for (const auto& [key, child] : node->children) {
      const std::string text = child->kind == Value::Kind::text ? child->scalar.text() : "";
      if (key == "_scope_" && is_own(text)) child->is_read = true;
      const size_t dot = text.find('.');
      const bool is_scoped =
          key == "type" && dot != std::string::npos && is_own(text.substr(0, dot)) && !is_registered(text);
      const ConfigNode::Ptr changed =
          is_scoped ? ConfigNode::from(text.substr(dot + 1), child->origin, child->path) : strip(child);
      if (changed == child) continue;
      if (view == node) view = std::make_shared<ConfigNode>(*node);
      view->children.set(key, changed);
    }
    return view;
  }

  bool is_own(const std::string& scope) const { return scope == toolbox || scope == "mmcv" || scope == "mmengine"; }

  /// Hosted types have such names.
  bool is_registered(const std::string& type) const {
    bool is_found = false;
    registries.for_each([&](const auto& registry) { is_found = is_found || registry.contains(type); });
    return is_found;
  }

  std::string toolbox;
  const Registries& registries;
};

}  // namespace

Config without_own_scopes(const Config& config, const std::string& dialect, const Registries& registries) {
  const Value all = config.peek();
  std::string toolbox = !all.get("model").get("decode_head").is_null() ? "mmseg"
                        : dialect == "mmengine"                        ? "mmpretrain"
                                                                       : "mmcls";
  if (const Value& scope = all.get("default_scope"); scope.is(Value::Kind::text)) toolbox = scope.text();
  return Config(ScopeRemover{toolbox, registries}.strip(ConfigNode::of(config)));
}

}  // namespace hookline
