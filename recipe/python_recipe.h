#pragma once

#include <filesystem>
#include <string>

#include <hookline/core/config.h>

namespace hookline {

/// The program that runs Python recipes. The default is the python3 on PATH.
HOOKLINE_API void set_python(const std::string& program);

/// Runs a Python recipe with python3, and returns its values as JSON. Throws a ConfigError.
HOOKLINE_API std::string convert_recipe(const std::filesystem::path& file);

/// `Config::load`, for which the file and its bases may be Python recipes too.
HOOKLINE_API Config load_recipe(const std::filesystem::path& file);

/// A recipe or a config with its bases merged in, indented.
HOOKLINE_API std::string recipe_as_json(const std::filesystem::path& file);
HOOKLINE_API void write_recipe_as_json(const std::filesystem::path& file, const std::filesystem::path& output);

}  // namespace hookline
