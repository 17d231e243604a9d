#pragma once

#include <hookline/core/value.h>
#include <hookline/formats/http.h>

namespace hookline {

/// What MLflow's own client takes from the environment and from the user's files. Not part of the public API.
struct MlflowSettings {
  /// Throws an Error that names a variable with a bad value.
  static MlflowSettings from_environment();

  /// All but the URL and the body.
  HttpRequest request;
  RetryPolicy retries;
  bool truncates_long_values;
  /// Each is "" if it is not set.
  std::string experiment_name;
  std::string experiment_id;
  std::string run_id;
  Dict context_tags;
};

}  // namespace hookline
