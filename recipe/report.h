#pragma once

#include <functional>
#include <string>
#include <vector>

#include <hookline/recipe/recipe.h>

namespace hookline {

/// What `hookline check` has to say of a config.
struct HOOKLINE_API Report {
  /// Reads the config as training would. `go_on` gets the recipe if nothing stands in its way. What they throw and warn
  /// of becomes the findings.
  static Report of(const std::string& name, const std::function<Config()>& load, Registries& registries,
                   const RecipeOptions& options, const std::function<void(Recipe&)>& go_on = nullptr);

  Value to_value() const;

  std::string config;
  std::string dialect;
  /// These stop a run.
  std::vector<Finding> unsupported;
  /// These have no effect.
  std::vector<Finding> ignored;
  /// These mean something else than upstream, on purpose.
  std::vector<Finding> changed;
  std::vector<ComponentSource> components;
};

}  // namespace hookline
