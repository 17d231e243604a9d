#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <hookline/core/config.h>

namespace hookline {

/// Where values came from: a file, or something like "--cfg-options".
struct ConfigOrigin {
  std::string name;
  bool is_file = false;
  /// For the root of a loaded config: its file and all its bases.
  std::vector<std::filesystem::path> source_files = {};
};

/// A top-level variable of a Python recipe, which `file` has used.
struct ConfigVariable {
  std::string name;
  std::string file;
  /// Whether a later Python file has changed it. Any other change gives it another origin than this.
  bool is_changed;
  std::shared_ptr<const ConfigOrigin> origin;
};

/// The tree behind Config. Not part of the public API.
struct ConfigNode {
  using Ptr = std::shared_ptr<ConfigNode>;
  using Origin = std::shared_ptr<const ConfigOrigin>;

  static Ptr from(const Value& value, const Origin& origin, const std::string& path);
  static Ptr of(const Config& config);

  /// Keeps how each number from here down was written. `spelled` is the same tree with text in their places.
  void keep_spellings(const Value& spelled);
  Value to_value() const;
  std::string path_of(std::string_view key) const;

  Value::Kind kind = Value::Kind::dict;
  /// Python's components tell a tuple from a list, and 0 from "0" as a key.
  Value::Form form = Value::Form::plain;
  Value scalar;
  /// Of a number, where it is known.
  std::string spelling;
  /// Ends any error about this value.
  std::string note;
  /// What this value was computed from.
  std::vector<ConfigVariable> variables;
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

template <>
ConfigNode::Ptr Config::as<ConfigNode::Ptr>() const;

/// The values of one JSON or YAML file, within the limits of a config. Its bases are not read.
Value read_config_file(const std::filesystem::path& file);

}  // namespace hookline
