#pragma once

#include <hookline/core/value.h>

namespace hookline {

/// A module, at any depth of a model, that needs to know how weights were trained in order to make them fit.
class WeightAdapter {
 public:
  virtual ~WeightAdapter() = default;

  /// The module's names start with `prefix`. `saved_config` is JSON or Python, or empty if the file has none.
  virtual void adapt_saved_weights(Dict& state_dict, const std::string& prefix,
                                   const std::string& saved_config) const = 0;
};

}  // namespace hookline
