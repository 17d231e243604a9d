#pragma once

#include <sstream>
#include <string>
#include <string_view>
#include <typeinfo>
#include <vector>

#include <hookline/core/api.h>

namespace hookline {

/// Streams all its arguments into one string.
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

/// Joins the first `most` items, and counts the rest.
HOOKLINE_API std::string join(const std::vector<std::string>& items, std::string_view separator = ", ",
                              size_t most = std::string::npos);

HOOKLINE_API std::vector<std::string> split(std::string_view text, char separator);

HOOKLINE_API std::string to_lower(std::string_view text);

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

/// In double quotes, shortened if it is very long.
HOOKLINE_API std::string in_quotes(std::string_view text);

/// The candidate that `word` is probably a misspelling of, or "".
HOOKLINE_API std::string nearest_spelling(std::string_view word, const std::vector<std::string>& candidates);

/// `did you mean "x"?` if a candidate is close, or else the list of candidates.
HOOKLINE_API std::string suggest(std::string_view word, const std::vector<std::string>& candidates);

/// With a fixed number of decimals.
HOOKLINE_API std::string format_fixed(double number, int decimals);

/// As H:MM:SS.
HOOKLINE_API std::string format_duration(double seconds);

/// The local time now, in strftime's format.
HOOKLINE_API std::string format_now(const char* format);

/// A class's name without its namespaces.
HOOKLINE_API std::string class_name(const std::type_info& type);

}  // namespace hookline
