#pragma once

#include <cstdlib>
#include <filesystem>
#include <initializer_list>
#include <string>

#include <hookline/core/paths.h>

namespace hookline {

/// The first of these environment variables that is set and not empty, or else "".
inline std::string first_variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return "";
}

/// The file or folder that a variable names, where a leading ~ is the home folder.
inline std::filesystem::path path_variable(const char* name, const std::filesystem::path& fallback) {
  const std::string path = first_variable({name});
  return expand_user(path.empty() ? fallback.string() : path);
}

}  // namespace hookline
