#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include <hookline/core/text.h>

namespace hookline {

/// Such as "IoU.flag", of which a dataset may have hundreds. Text for people leaves it out.
inline bool is_of_absent_class(std::string_view name, double score) { return std::isnan(score) && contains(name, "."); }

/// Which way a score improves, going by pieces of its name.
struct MetricRule {
  /// Empty if the name does not tell.
  std::optional<bool> prefers_greater(const std::string& metric) const {
    const auto has_one_of = [&](const std::vector<std::string>& pieces) {
      return std::ranges::any_of(pieces,
                                 [&](const std::string& piece) { return contains(to_lower(metric), to_lower(piece)); });
    };
    if (std::ranges::count(less_keys, metric) > 0) return false;
    if (metric == "AP" || metric == "AR" || metric == "r2" || has_one_of(greater_keys)) return true;
    return has_one_of(less_keys) ? std::optional(false) : std::nullopt;
  }

  std::vector<std::string> greater_keys{"acc",   "top",  "ar@", "auc",    "precision", "map",
                                        "mdice", "miou", "pck", "recall", "f1",        "fscore"};
  std::vector<std::string> less_keys{"loss", "mae", "mse"};
};

}  // namespace hookline
