#include <hookline/hooks/loggers/mlflow_keys.h>

#include <utf8proc.h>

#include <hookline/core/text.h>

namespace hookline {
namespace {

constexpr size_t kLongestKey = 250;

/// Python's \w, and a little punctuation.
bool is_allowed_in_key(utf8proc_int32_t character) {
  const char category = character < 0 ? '?' : *utf8proc_category_string(character);
  return category == 'L' || category == 'N' || std::u32string_view(U"_-. :/").find(character) != std::string::npos;
}

/// With an underscore for each character that is not allowed, or that a path would not keep as it is.
std::string valid_key(const std::string& name, size_t longest) {
  const std::string text = first_characters(name, longest);
  std::string key;
  for (size_t at = 0; at < text.size();) {
    utf8proc_int32_t character = -1;
    const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(&text[at]);
    const size_t size = std::max<utf8proc_ssize_t>(1, utf8proc_iterate(bytes, text.size() - at, &character));
    const std::string rest = text.substr(at) + '/';
    const bool starts_part = key.empty() || key.ends_with('/');
    const bool is_like_a_path =
        rest == "//" || (key.empty() && rest.starts_with("..")) ||
        (starts_part && (rest.starts_with('/') || rest.starts_with("./") || rest.starts_with("../")));
    key += is_allowed_in_key(character) && !is_like_a_path ? text.substr(at, size) : "_";
    at += size;
  }
  return key.empty() ? "_" : key;
}

}  // namespace

bool MlflowKeys::is_valid(const std::string& name) { return valid_key(name, kLongestKey) == name; }

const std::string& MlflowKeys::operator()(const std::string& name) {
  const auto [entry, is_new] = keys_.try_emplace(name);
  for (int number = 1; is_new; ++number) {
    const std::string suffix = number == 1 ? "" : concat('_', number);
    entry->second = valid_key(name, kLongestKey - suffix.size()) + suffix;
    if (taken_.insert(entry->second).second) break;
  }
  return entry->second;
}

std::string first_characters(const std::string& text, size_t count) {
  size_t end = 0;
  for (size_t started = 0; end < text.size(); ++end) {
    if ((text[end] & 0xC0) != 0x80 && ++started > count) break;
  }
  return text.substr(0, end);
}

}  // namespace hookline
