#pragma once

#include <hookline/recipe/recipe.h>

namespace hookline {

// What `hookline test` and `hookline predict` print: rows of a table, or one line of JSON.

HOOKLINE_API std::string format_scores(const Scalars& scores, bool as_json);
HOOKLINE_API std::string format_prediction(const Prediction& prediction, bool as_json);
/// For `hookline check`.
HOOKLINE_API std::string format_components(const std::vector<ComponentSource>& components);

}  // namespace hookline
