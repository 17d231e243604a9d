#pragma once

#include <algorithm>

#include <hookline/core/config.h>
#include <hookline/core/metric_names.h>

namespace hookline {

/// Whether a metric improves upwards, going by the config's `rule`, or else by its name.
inline bool prefers_greater(const Config& config, const std::string& metric) {
  const std::string rule = config.with_default("rule", "auto").choice("rule", {"auto", "greater", "less"});
  MetricRule by_name;
  by_name.greater_keys = config.get("greater_keys", by_name.greater_keys);
  by_name.less_keys = config.get("less_keys", by_name.less_keys);
  if (rule != "auto") return rule == "greater";
  const std::optional<bool> is_greater = by_name.prefers_greater(metric);
  config.require(is_greater.has_value(), "rule",
                 concat("cannot tell which way ", in_quotes(metric), " improves; set it to \"greater\" or \"less\""));
  return is_greater.value_or(false);
}

}  // namespace hookline
