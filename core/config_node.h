#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <hookline/core/value.h>

namespace hookline {

/// Where values came from: a file, or something like "--cfg-options".
struct ConfigOrigin {
  std::string name;
  bool is_file = false;
  /// For the root of a loaded config: its file and all its bases.
  std::vector<std::filesystem::path> source_files = {};
};

/// The tree behind Config. Not part of the public API.
struct ConfigNode {
  using Ptr = std::shared_ptr<ConfigNode>;
  using Origin = std::shared_ptr<const ConfigOrigin>;

  static Ptr from(const Value& value, const Origin& origin, const std::string& path);

  Value to_value() const;
  std::string path_of(std::string_view key) const;

  Value::Kind kind = Value::Kind::dict;
  Value scalar;
  /// The members of a dict, or the items of a list under "0", "1" and so on.
  OrderedMap<Ptr> children;
  Origin origin;
  std::string path;
  bool is_read = false;
  /// The keys that a parser asked this dict for. Views of the dict share them.
  std::shared_ptr<OrderedMap<bool>> asked;
  /// Set in a probe and all its members: the description of each option that was asked for, by path.
  std::shared_ptr<OrderedMap<std::string>> probed;
};

}  // namespace hookline
