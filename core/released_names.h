#pragma once

// Names that were released, and have others today. Nothing in hookline uses them. A class takes its own with a macro.
// cmake/released_headers.txt does the same for include paths.

namespace hookline {

struct ScheduleContext;
using Moment = ScheduleContext;

}  // namespace hookline

#define HOOKLINE_RELEASED_NAMES_OF_PARAMETER                                     \
  void publish() const { copy_master_to_model(); }                               \
  void settle_grad(bool in_fp32) { accumulate_grad(in_fp32); }                   \
  at::Tensor whole(const at::Tensor& shard) const { return full_tensor(shard); } \
  at::Tensor part(const at::Tensor& full) const { return local_shard(full); }

#define HOOKLINE_RELEASED_NAMES_OF_PRECISION \
  inline at::Tensor widen(const at::Tensor& tensor) { return upcast(tensor); }

#define HOOKLINE_RELEASED_NAMES_OF_RUNNER \
  void rehearse(const std::function<bool()>& after_each) { forward_without_grad(after_each); }

// NOLINTBEGIN(bugprone-macro-parentheses): these are declarators.
/// A float member under both of its names.
#define HOOKLINE_RENAMED_FLOAT(name, initial, released_name) \
  union {                                                    \
    float name = initial;                                    \
    float released_name;                                     \
  }
// NOLINTEND(bugprone-macro-parentheses)
