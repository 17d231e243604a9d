#pragma once

#include <functional>
#include <string>
#include <vector>

#include <hookline/core/config.h>

namespace hookline {

/// A list of names, or a file with one a line, which is read when the result is called. `classes` is also looked for in
/// `metainfo`.
std::function<std::vector<std::string>()> read_class_names(const Config& dataset, const std::string& key);

/// A path, or a list of them.
std::vector<std::string> get_paths(const Config& config, const char* key);

}  // namespace hookline
