#pragma once

#include <memory>
#include <string>

#include <hookline/core/registries.h>

namespace hookline {

/// A set of registries with all the built-in types.
HOOKLINE_API std::unique_ptr<Registries> builtin_registries();

/// The registered types of one kind, or of all for "", each with its options.
HOOKLINE_API std::string list_types(const Registries& registries, const std::string& kind = "");

}  // namespace hookline
