#pragma once

#include <exception>
#include <memory>
#include <stdexcept>
#include <string>

#include <hookline/core/api.h>

namespace hookline {

struct Finding;

/// A failure whose message is written for the user. The command exits with 1.
class HOOKLINE_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  explicit Error(const Finding& finding);

  /// Null unless it is about a place in a config.
  const Finding* finding() const { return finding_.get(); }

 private:
  std::shared_ptr<const Finding> finding_;
};

/// A fault in the config or the command line. The command exits with 2.
class HOOKLINE_API ConfigError : public Error {
 public:
  using Error::Error;
};

/// The message of any exception, without LibTorch's C++ stack trace.
HOOKLINE_API std::string message_of(const std::exception_ptr& error);

/// Call inside a catch block: throws "context: message", keeping a ConfigError one, with the original nested.
[[noreturn]] HOOKLINE_API void rethrow_with_context(const std::string& context);

}  // namespace hookline
