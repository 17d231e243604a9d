#include <hookline/core/text.h>

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <cxxabi.h>
#include <iomanip>
#include <memory>

namespace hookline {
namespace {

constexpr size_t kLongestQuote = 200;

/// Counts insertions, deletions, replacements and swaps of neighbours.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      const size_t replace = cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, replace});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

std::string join(const std::vector<std::string>& items, std::string_view separator, size_t most) {
  std::string text;
  for (size_t i = 0; i < std::min(most, items.size()); ++i) {
    if (i > 0) text += separator;
    text += items[i];
  }
  return items.size() > most ? concat(text, " and ", items.size() - most, " more") : text;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts(1);
  for (const char c : text) {
    if (c == separator) {
      parts.emplace_back();
    } else {
      parts.back() += c;
    }
  }
  return parts;
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::string in_quotes(std::string_view text) {
  std::string start(text.substr(0, kLongestQuote));
  std::ranges::replace(start, '\0', '?');  // It would end an exception's message.
  return concat('"', start, text.size() > kLongestQuote ? "..." : "", '"');
}

std::string nearest_spelling(std::string_view word, const std::vector<std::string>& candidates) {
  if (word.size() > kLongestQuote) return "";
  std::string nearest;
  size_t limit = std::clamp<size_t>(word.size() / 4, 1, 3) + 1;
  for (const std::string& candidate : candidates) {
    if (candidate == word || candidate.size() > word.size() + limit) continue;
    const size_t distance = edit_distance(to_lower(word), to_lower(candidate));
    if (distance < limit) {
      limit = distance;
      nearest = candidate;
    }
  }
  return nearest;
}

std::string suggest(std::string_view word, const std::vector<std::string>& candidates) {
  if (candidates.empty()) return "there are none";
  const std::string nearest = nearest_spelling(word, candidates);
  return nearest.empty() ? "choose from " + join(candidates, ", ", 30) : "did you mean " + in_quotes(nearest) + "?";
}

std::string format_fixed(double number, int decimals) {
  return concat(std::fixed, std::setprecision(decimals), number);
}

std::string format_duration(double seconds) {
  const auto whole = static_cast<int64_t>(std::clamp(seconds, 0.0, 1e15));
  return concat(whole / 3600, ':', std::setfill('0'), std::setw(2), whole / 60 % 60, ':', std::setw(2), whole % 60);
}

std::string format_now(const char* format) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  return concat(std::put_time(&local, format));
}

std::string class_name(const std::type_info& type) {
  const std::unique_ptr<char, void (*)(void*)> demangled(abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr),
                                                         std::free);
  const std::string name = demangled ? demangled.get() : type.name();
  const size_t last_scope = name.rfind("::", name.find('<'));
  return last_scope == std::string::npos ? name : name.substr(last_scope + 2);
}

}  // namespace hookline
