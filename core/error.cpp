#include <hookline/core/error.h>

#include <cstdlib>
#include <system_error>

#include <c10/util/Exception.h>

#include <hookline/core/text.h>
#include <hookline/core/torch_errors.h>

namespace hookline {
namespace {

/// Null if the exception is of another type. It lives as long as `error`.
template <class Exception>
const Exception* thrown_as(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const Exception& exception) {
    return &exception;
  } catch (...) {
    return nullptr;
  }
}

std::string original_message(const std::exception_ptr& error) {
  if (const auto* torch_error = thrown_as<c10::Error>(error)) return torch_error->what_without_backtrace();
  const auto* other = thrown_as<std::exception>(error);
  if (other == nullptr) return "an exception that is not a std::exception";
  const std::string message = other->what();
  // The autograd engine and the data loader fold the trace of a c10::Error into a plain exception's text.
  return message.substr(0, message.find("\nException raised from "));
}

/// The rest of the line after `mark`, if that occurs.
std::optional<std::string> text_after(const std::string& message, std::string_view mark) {
  const size_t found = message.find(mark);
  if (found == std::string::npos) return std::nullopt;
  const std::string rest = message.substr(found + mark.size());
  return rest.substr(0, rest.find('\n'));
}

std::string format_bytes(double bytes) {
  return bytes < 1e9 ? format_fixed(bytes / 1e6, 1) + " MB" : format_fixed(bytes / 1e9, 1) + " GB";
}

/// The cause and the remedy of what LibTorch and the system report alike for any model.
std::optional<std::string> explanation_of(const std::exception_ptr& error) {
  if (thrown_as<Error>(error) != nullptr) return std::nullopt;
  if (const std::optional<std::string> shortage = describe_out_of_memory(error)) {
    return *shortage +
           "; lower this loader's batch size (samples_per_gpu or batch_size; in training, micro_batch can split it) or "
           "the size of the "
           "inputs, or if the weights, "
           "their gradients and the optimizer's state alone are too much, the sizes under model";
  }
  const std::string message = original_message(error);
  if (const auto shape = text_after(message, "Expected more than 1 value per channel when training, got input size ")) {
    return concat("BatchNorm cannot train on one value a channel, and got a batch of shape ", *shape,
                  "; set drop_last to true in train_dataloader, which skips an epoch's short last batch, and keep the "
                  "batch size above 1");
  }
  if (const auto type = text_after(message, "value cannot be converted to type ");
      type && contains(*type, "overflow")) {
    return concat("a number is too large for ", type->substr(0, type->find(" without")),
                  "; lower the option that it comes from, such as lr, weight_decay or a multiplier of theirs");
  }
  // What std::thread throws.
  if (message == std::make_error_code(std::errc::resource_unavailable_try_again).message())
    return "the system's limit on threads or memory allows no more threads; lower workers_per_gpu or num_workers";
  return std::nullopt;
}

}  // namespace

std::optional<std::string> describe_out_of_memory(const std::exception_ptr& error) {
  if (thrown_as<Error>(error) != nullptr) return std::nullopt;
  const std::string message = original_message(error);
  if (const auto amount = text_after(message, "CUDA out of memory. Tried to allocate "))
    return "the GPU is out of memory: cannot allocate " + amount->substr(0, amount->find(". "));
  for (const char* mark : {"memory: you tried to allocate ", "out of memory: cannot allocate "}) {
    if (const auto amount = text_after(message, mark))
      return "out of memory: cannot allocate " + format_bytes(std::strtod(amount->c_str(), nullptr));
  }
  if (contains(message, "size calculation overflowed") || contains(message, "integer multiplication overflow"))
    return "out of memory: a tensor would be larger than any memory";
  if (thrown_as<std::bad_alloc>(error) != nullptr || thrown_as<c10::OutOfMemoryError>(error) != nullptr ||
      message == std::bad_alloc().what())
    return "out of memory";
  return std::nullopt;
}

bool is_out_of_memory(const std::exception_ptr& error) {
  const auto* outer = thrown_as<std::nested_exception>(error);
  if (outer != nullptr && outer->nested_ptr()) return is_out_of_memory(outer->nested_ptr());
  return describe_out_of_memory(error).has_value();
}

bool is_unexplained_torch_error(const std::exception_ptr& error) {
  const auto* outer = thrown_as<std::nested_exception>(error);
  if (outer != nullptr && outer->nested_ptr()) return is_unexplained_torch_error(outer->nested_ptr());
  return thrown_as<c10::Error>(error) != nullptr && !explanation_of(error);
}

std::string message_of(const std::exception_ptr& error) {
  return explanation_of(error).value_or(original_message(error));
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
