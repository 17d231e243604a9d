#include <hookline/core/json_repair.h>

#include <algorithm>
#include <array>
#include <cctype>

#include <hookline/core/encoding.h>
#include <hookline/core/error.h>
#include <hookline/core/text.h>

namespace hookline {
namespace {

using namespace std::string_view_literals;
constexpr auto npos = std::string_view::npos;

size_t string_length(std::string_view rest) {
  size_t end = 1;
  while (end < rest.size() && rest[end] != '"') end += rest[end] == '\\' ? 2 : 1;
  return std::min(end + 1, rest.size());
}

/// The length of the comment or white space that `rest` starts with, or 0.
size_t blank_length(std::string_view rest) {
  if (rest.starts_with("//") || rest.starts_with('#')) return std::min(rest.find_first_of("\r\n"), rest.size());
  if (rest.starts_with("/*")) {
    const size_t end = rest.find("*/", 2);
    if (end == npos) throw Error("a /* comment is never closed; end it with */");
    return end + 2;
  }
  for (const std::string_view space : {" ", "\t", "\r", "\n", "\x1A", "\xC2\xA0", "\xEF\xBB\xBF", "\xE2\x80\x8B"}) {
    if (rest.starts_with(space)) return space.size();
  }
  return 0;
}

/// Appends the strict form of the token that `rest` starts with, and returns the token's length.
size_t append_token(std::string_view rest, std::string& strict) {
  if (rest[0] == '"') {
    strict += rest.substr(0, string_length(rest));
    return string_length(rest);
  }
  if (rest.starts_with("{{")) {
    const size_t end = rest.substr(0, 1000).find("}}");
    if (end != npos && contains(rest.substr(0, end), "_base_.")) {
      strict += concat('"', rest.substr(0, end + 2), '"');
      return end + 2;
    }
  }
  for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
    if (!rest.starts_with(word)) continue;
    strict += concat('"', kNonFiniteMark, word, '"');
    return word.size();
  }
  for (const auto& [python, json] : {std::pair{"True"sv, "true"}, {"False"sv, "false"}, {"None"sv, "null"}}) {
    if (!rest.starts_with(python)) continue;
    strict += json;
    return python.size();
  }
  // The parser would take a zero byte for the end of the file, and drop what follows.
  strict += rest[0] == '\0' ? '\x01' : rest[0];
  return 1;
}

}  // namespace

std::string repair_json(std::string_view bytes) {
  const std::string text = to_utf8(std::string(bytes));
  std::string strict;
  strict.reserve(text.size());
  size_t open_comma = npos;
  char previous = '[';
  for (std::string_view rest = text; !rest.empty();) {
    if (const size_t blank = blank_length(rest)) {
      for (const char c : rest.substr(0, blank)) strict += c == '\n' ? '\n' : ' ';
      rest.remove_prefix(blank);
      continue;
    }
    if (open_comma != npos && (rest[0] == '}' || rest[0] == ']')) strict[open_comma] = ' ';
    open_comma = rest[0] == ',' && previous != '[' && previous != '{' ? strict.size() : npos;
    rest.remove_prefix(append_token(rest, strict));
    previous = strict.back();
  }
  return strict;
}

}  // namespace hookline
