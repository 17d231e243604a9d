#pragma once

#include <algorithm>
#include <array>

#include <hookline/core/config.h>

namespace hookline {

/// Whether a metric improves upwards, going by the config's `rule`, or else by its name.
inline bool prefers_greater(const Config& config, const std::string& metric) {
  const std::string rule = config.with_default("rule", "auto").choice("rule", {"auto", "greater", "less"});
  if (rule != "auto") return rule == "greater";
  constexpr std::array kGreater{"acc", "top", "ar@", "auc", "precision", "map", "mdice", "miou", "pck"};
  if (metric == "AP" || metric == "AR") return true;
  if (std::ranges::any_of(kGreater, [&](const char* piece) { return contains(to_lower(metric), piece); })) return true;
  config.require(contains(to_lower(metric), "loss"), "rule",
                 concat("cannot tell which way ", in_quotes(metric), " improves; set it to \"greater\" or \"less\""));
  return false;
}

}  // namespace hookline
