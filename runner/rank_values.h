#pragma once

// Values between ranks, and how two configs differ. Not part of the public API.

#include <string>
#include <vector>

#include <hookline/core/value.h>
#include <hookline/parallel/world.h>

namespace hookline {

/// One line for each difference, as "path: before -> now".
std::vector<std::string> differences(const Value& before, const Value& now);

/// A config without the top-level keys that may differ.
Value without_keys(const Value& config, const std::vector<std::string>& keys);

/// Without its tensors.
Value broadcast_value(const World& world, const Value& value);
/// Its tensors arrive on the CPU.
std::vector<Value> all_gather_values(const World& world, const Value& value);
/// Throws a ConfigError on each rank whose value is not rank 0's.
void require_same(const World& world, const Value& value, const std::string& what);

}  // namespace hookline
