#pragma once

#include <filesystem>

#include <hookline/core/registries.h>

namespace hookline {

/// Loads a plugin and lets it register its types. `file` may leave out "lib" and ".so". A plugin that these registries
/// have seen is skipped. Throws a ConfigError that says what is wrong with the file.
HOOKLINE_API void load_plugin(const std::filesystem::path& file, Registries& registries);

/// Loads the plugins under a config's `custom_imports`, each relative to the file that names it.
void load_custom_imports(const Config& config, Registries& registries);

}  // namespace hookline
