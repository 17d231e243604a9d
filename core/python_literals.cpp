#include <hookline/core/python_literals.h>

#include <algorithm>
#include <array>

#include <hookline/core/error.h>
#include <hookline/core/text.h>

namespace hookline {
namespace {

using namespace std::string_view_literals;

// The parser would take a zero byte for the end of the file, and drop what follows.
constexpr auto kSpellings = std::to_array<std::pair<std::string_view, std::string_view>>({{"True", "true"},
                                                                                          {"False", "false"},
                                                                                          {"None", "null"},
                                                                                          {"\r\n", "\n"},
                                                                                          {"\r", "\n"},
                                                                                          {"\x1A", " "},
                                                                                          {"\xC2\xA0", " "},
                                                                                          {"\xEF\xBB\xBF", " "},
                                                                                          {"\xE2\x80\x8B", " "},
                                                                                          {"\0"sv, "\x01"}});

/// Of the string or comment that `rest` starts with, or 0.
size_t verbatim_length(std::string_view rest) {
  if (rest.starts_with("//") || rest.starts_with('#')) return rest.find_first_of("\r\n");
  if (rest.starts_with("/*")) {
    if (const size_t end = rest.find("*/", 2); end != std::string_view::npos) return end + 2;
    throw Error("a /* comment is never closed; end it with */");
  }
  if (rest[0] != '"') return 0;
  size_t end = 1;
  while (end < rest.size() && rest[end] != '"') end += rest[end] == '\\' ? 2 : 1;
  return end + 1;
}

/// Of the {{_base_.key}} that `rest` starts with, or 0.
size_t reference_length(std::string_view rest) {
  constexpr size_t kLongest = 1000;
  const size_t end = rest.starts_with("{{") ? rest.substr(0, kLongest).find("}}") : std::string_view::npos;
  return end != std::string_view::npos && contains(rest.substr(0, end), "_base_.") ? end + 2 : 0;
}

}  // namespace

std::string respell_python_literals(std::string_view text) {
  std::string json;
  json.reserve(text.size());
  while (!text.empty()) {
    std::string_view token = text.substr(0, verbatim_length(text));
    const auto is_here = [&](const auto& spelling) {
      return spelling.first[0] == text[0] && text.starts_with(spelling.first);
    };
    if (!token.empty()) {
      json.append(token[0] == '#' ? "//" : "").append(token);
    } else if (token = text.substr(0, reference_length(text)); !token.empty()) {
      json += concat('"', token, '"');
    } else if (const auto* spelling = std::ranges::find_if(kSpellings, is_here); spelling != kSpellings.end()) {
      token = spelling->first;
      json += spelling->second;
    } else {
      json += token = text.substr(0, 1);
    }
    text.remove_prefix(token.size());
  }
  return json;
}

}  // namespace hookline
