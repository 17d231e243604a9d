#include <hookline/optim/regex.h>

#include <array>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <hookline/core/error.h>
#include <hookline/core/text.h>

namespace hookline {
namespace {

/// PCRE2 shares Python's syntax, except that older versions take {,n} literally. Its \Z also matches before a final
/// line feed, which no parameter's name has.
std::string from_python(std::string pattern) {
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] == '\\') {
      ++i;
    } else if (pattern.compare(i, 2, "{,") == 0) {
      const size_t end = pattern.find_first_not_of("0123456789", i + 2);
      if (end != std::string::npos && pattern[end] == '}') pattern.insert(i + 1, "0");
    }
  }
  return pattern;
}

std::string describe(int error) {
  std::array<PCRE2_UCHAR, 200> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

PCRE2_SPTR bytes_of(const std::string& text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

}  // namespace

Regex::Regex(const std::string& pattern) {
  const std::string source = from_python(pattern);
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(pcre2_compile(bytes_of(source), source.size(), PCRE2_UTF | PCRE2_UCP, &error, &offset, nullptr),
              pcre2_code_free);
  if (!code_) throw Error(concat("not a regular expression: ", describe(error), " at character ", offset));
}

bool Regex::search(const std::string& text) const {
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(pcre2_match_data_create(1, nullptr),
                                                                             pcre2_match_data_free);
  const int result = pcre2_match(code_.get(), bytes_of(text), text.size(), 0, 0, match.get(), nullptr);
  if (result < PCRE2_ERROR_NOMATCH) throw Error(concat("cannot be matched: ", describe(result), "; simplify it"));
  return result >= 0;
}

}  // namespace hookline
