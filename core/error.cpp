#include <hookline/core/error.h>

#include <c10/util/Exception.h>

namespace hookline {

std::string message_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const c10::Error& torch_error) {
    return torch_error.what_without_backtrace();
  } catch (const std::exception& other) {
    const std::string message = other.what();
    // The autograd engine and the data loader fold the trace of a c10::Error into a plain exception's text.
    return message.substr(0, message.find("\nException raised from "));
  } catch (...) {
    return "an exception that is not a std::exception";
  }
}

void rethrow_with_context(const std::string& context) {
  const std::string message = context + ": " + message_of(std::current_exception());
  try {
    throw;
  } catch (const ConfigError&) {
    std::throw_with_nested(ConfigError(message));
  } catch (...) {
    std::throw_with_nested(Error(message));
  }
}

}  // namespace hookline
