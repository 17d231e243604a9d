#pragma once

#include <string>
#include <string_view>

#include <hookline/core/value.h>

namespace hookline {

/// Lists and dicts nest no deeper than this in any file that is read.
inline constexpr size_t kMaxNesting = 64;

/// Reads JSON as people write it (docs/configuration.md). Throws an Error for bad syntax, a duplicate key, or nesting
/// beyond kMaxNesting.
HOOKLINE_API Value parse_json(std::string_view bytes);

/// On one line, or indented. Non-finite numbers are spelled as Python's json module spells them.
HOOKLINE_API std::string to_json(const Value& value, bool indented = false);

}  // namespace hookline
