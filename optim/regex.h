#pragma once

#include <memory>
#include <string>

struct pcre2_real_code_8;

namespace hookline {

/// A regular expression in Python's syntax.
class Regex {
 public:
  /// Throws an Error that says where the pattern is wrong.
  explicit Regex(const std::string& pattern);

  /// As Python's `re.search`.
  bool search(const std::string& text) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace hookline
