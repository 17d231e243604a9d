#pragma once

#include <algorithm>

#include <hookline/core/config.h>

namespace hookline {

/// Whether a metric improves upwards, going by the config's `rule`, or else by its name.
inline bool prefers_greater(const Config& config, const std::string& metric) {
  const std::string rule = config.with_default("rule", "auto").choice("rule", {"auto", "greater", "less"});
  using Names = std::vector<std::string>;
  const auto greater = config.get<Names>("greater_keys", {"acc", "top", "ar@", "auc", "precision", "map", "mdice",
                                                          "miou", "pck", "recall", "f1", "fscore"});
  const auto less = config.get<Names>("less_keys", {"loss", "mae", "mse"});
  if (rule != "auto") return rule == "greater";
  const auto has_one_of = [&](const Names& pieces) {
    return std::ranges::any_of(pieces,
                               [&](const std::string& piece) { return contains(to_lower(metric), to_lower(piece)); });
  };
  if (std::ranges::count(less, metric) > 0) return false;
  if (metric == "AP" || metric == "AR" || metric == "r2" || has_one_of(greater)) return true;
  config.require(has_one_of(less), "rule",
                 concat("cannot tell which way ", in_quotes(metric), " improves; set it to \"greater\" or \"less\""));
  return false;
}

}  // namespace hookline
