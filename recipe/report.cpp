#include <hookline/recipe/report.h>

#include <algorithm>

#include <hookline/core/log.h>
#include <hookline/recipe/dialects/dialects.h>

namespace hookline {
namespace {

List to_list(const std::vector<Finding>& findings) {
  List items;
  for (const Finding& finding : findings)
    items.emplace_back(Dict{{"key", finding.key}, {"message", finding.message}, {"origin", finding.origin}});
  return items;
}

}  // namespace

Report Report::of(const std::string& name, const std::function<Config()>& load, Registries& registries,
                  const RecipeOptions& options, const std::function<void(Recipe&)>& go_on) {
  Report report{.config = name};
  const auto add = [&](const Finding& finding) {
    std::vector<Finding>& list = finding.kind == Finding::Kind::ignored ? report.ignored : report.changed;
    const auto is_same = [&](const Finding& other) {
      return other.key == finding.key && other.message == finding.message;
    };
    if (std::ranges::none_of(list, is_same)) list.push_back(finding);
  };
  const FindingDiversion findings(add);
  const LogDiversion other_warnings([&](LogLevel level, std::string_view message) {
    if (level >= LogLevel::warning) add({.message = std::string(message), .kind = Finding::Kind::ignored});
  });
  try {
    const Config config = load();
    report.dialect = detect_dialect(config);
    Recipe recipe(config, registries, options);
    report.components = recipe.components();
    if (go_on) go_on(recipe);
  } catch (const ConfigErrors& errors) {
    report.unsupported = errors.findings();
  } catch (...) {
    report.unsupported = {Finding::of(std::current_exception())};
  }
  return report;
}

Value Report::to_value() const {
  Dict all{{"config", config},
           {"dialect", dialect},
           {"unsupported", to_list(unsupported)},
           {"ignored", to_list(ignored)},
           {"changed", to_list(changed)}};
  List sources;
  for (const auto& [key, type, source, reasons] : components) {
    sources.emplace_back(
        Dict{{"key", key}, {"type", type}, {"source", source}, {"reasons", List(reasons.begin(), reasons.end())}});
  }
  if (!sources.empty()) all.set("components", sources);
  return all;
}

}  // namespace hookline
