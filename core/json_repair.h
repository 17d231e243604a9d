#pragma once

#include <string>
#include <string_view>

namespace hookline {

/// Strict JSON has no NaN or Infinity, so they reach the parser as strings that begin with this noncharacter.
inline constexpr std::string_view kNonFiniteMark = "\xEF\xB7\x90";

/// Turns JSON as people save it into strict UTF-8 JSON with the same line numbers. It takes a BOM, UTF-16, UTF-32,
/// `//`, `/* */` and `#` comments, trailing commas, no-break spaces, Python's True, False, None, NaN and Infinity,
/// and a bare {{_base_.key}}.
std::string repair_json(std::string_view bytes);

}  // namespace hookline
