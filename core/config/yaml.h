#pragma once

#include <string>

#include <hookline/core/value.h>

namespace hookline {

struct YamlDocument {
  Value value;
  /// The same tree with each number as it was written, for one that turns out to be a name.
  Value spelled;
};

/// Reads YAML with PyYAML's scalars, anchors and merge keys. Throws an Error that names the line for bad syntax, a
/// duplicate key, nesting beyond kMaxNesting, or more than `most_values` once aliases are written out.
YamlDocument parse_yaml(std::string bytes, size_t most_values);

}  // namespace hookline
