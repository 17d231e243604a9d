#pragma once

#include <exception>
#include <stdexcept>
#include <string>

#include <hookline/core/api.h>

namespace hookline {

/// A failure whose message is written for the user. The command exits with 1.
class HOOKLINE_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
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
