#pragma once

#include <string>
#include <string_view>

namespace hookline {

/// From UTF-8 with or without a BOM, UTF-16 or UTF-32.
std::string to_utf8(std::string input);

bool is_utf8(std::string_view text);
/// With its accents composed, which macOS stores apart in file names.
std::string to_nfc(const std::string& text);

/// Older encodings cannot be told apart, so none is guessed.
inline constexpr const char* kNotUtf8 =
    "this is not UTF-8, but perhaps Windows-1252; save the file as UTF-8 (in Excel, as \"CSV UTF-8\")";

}  // namespace hookline
