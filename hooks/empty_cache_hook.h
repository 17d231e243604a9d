#pragma once

#include <hookline/runner/hook.h>

namespace hookline {

/// Hands back the memory that the allocators keep for reuse.
class EmptyCacheHook : public Hook {
 public:
  explicit EmptyCacheHook(const Config& config = {})
      : before_epoch_(config.get("before_epoch", false)),
        after_epoch_(config.get("after_epoch", true)),
        after_iter_(config.get("after_iter", false)) {}

  void before_epoch(Runner& runner) override { release_if(before_epoch_, runner); }
  void after_epoch(Runner& runner) override { release_if(after_epoch_, runner); }
  void after_iter(Runner& runner) override { release_if(after_iter_, runner); }

 private:
  static void release_if(bool is_wanted, const Runner& runner) {
    if (is_wanted) runner.release_cached_memory();
  }

  bool before_epoch_;
  bool after_epoch_;
  bool after_iter_;
};

}  // namespace hookline
