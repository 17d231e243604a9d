#pragma once

#include <deque>
#include <functional>

#include <hookline/core/scope_exit.h>

namespace hookline {

/// Callables that read what a GPU has computed. They run in order, once it has later work to get on with.
class DeferredReads {
 public:
  /// On a CPU each runs at once.
  explicit DeferredReads(bool is_on_gpu) : is_on_gpu_(is_on_gpu) {}

  void add(std::function<void()> read) { is_on_gpu_ && !is_running_ ? queue_.push_back(std::move(read)) : read(); }
  void clear() { queue_.clear(); }

  /// Within a read this does nothing, so that each sees what those before it have left.
  void run() {
    if (is_running_) return;
    is_running_ = true;
    const ScopeExit done([&] { is_running_ = false; });
    while (!queue_.empty()) {
      const std::function<void()> read = std::move(queue_.front());
      queue_.pop_front();
      read();
    }
  }

 private:
  bool is_on_gpu_;
  bool is_running_ = false;
  std::deque<std::function<void()>> queue_;
};

}  // namespace hookline
