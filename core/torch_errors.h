#pragma once

#include <exception>
#include <optional>
#include <string>

namespace hookline {

/// "out of memory: cannot allocate 37.3 GB", if an allocator threw the exception. It has no remedy yet.
std::optional<std::string> describe_out_of_memory(const std::exception_ptr& error);

/// Whether an allocator threw the innermost exception.
bool is_out_of_memory(const std::exception_ptr& error);

/// Whether the innermost exception is LibTorch's, and `message_of` knows no remedy for it.
bool is_unexplained_torch_error(const std::exception_ptr& error);

}  // namespace hookline
