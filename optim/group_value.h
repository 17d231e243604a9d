#pragma once

#include <hookline/core/value.h>

namespace hookline {

// A numeric option of a parameter group, where "momentum" stands for the first of `betas` if there is no other.

inline bool is_first_beta(const Dict& options, std::string_view name) {
  return name == "momentum" && !options.contains(name) && options.contains("betas");
}

inline bool has_group_value(const Dict& options, std::string_view name) {
  return is_first_beta(options, name) || (options.contains(name) && options.at(name).is_number());
}

inline double group_value(const Dict& options, std::string_view name) {
  return (is_first_beta(options, name) ? options.at("betas").list().at(0) : options.at(name)).real();
}

inline void set_group_value(Dict& options, std::string_view name, double value) {
  if (is_first_beta(options, name)) {
    options.set("betas", Value(List{value, options.at("betas").list().at(1)}, Value::Form::tuple));
  } else {
    options.set(name, value);
  }
}

}  // namespace hookline
