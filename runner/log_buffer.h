#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include <hookline/core/api.h>
#include <hookline/core/ordered_map.h>

namespace hookline {

class World;

/// Collects the scalars of each iteration for the loggers. It keeps sums and no history, so its size depends only on
/// the number of names.
class HOOKLINE_API LogBuffer {
 public:
  /// One reader's view: the averages of what has arrived since it last looked.
  class HOOKLINE_API Window {
   public:
    /// Returns the averages, and starts afresh.
    Scalars take();
    /// The same over all ranks, each of which must call it. The number of collectives does not grow with that of names.
    Scalars take(const World& world);

   private:
    friend class LogBuffer;
    struct Sum {
      double total = 0;
      double weight = 0;
      double last_weight = 0;
    };
    OrderedMap<Sum> sums_;
    std::weak_ptr<std::function<void()>> before_read_;
  };

  /// The window is fed for as long as the caller holds it.
  std::shared_ptr<Window> open_window();

  /// A value to be averaged, with the number of samples that it stands for.
  void update(std::string_view name, double value, double weight = 1);
  /// A value of which only the latest is logged.
  void set(std::string_view name, double value);
  /// Adds to the value that was last given under this name.
  void add_to_last(std::string_view name, double amount);

  /// Keeps the name's place in the order, for a value that comes later.
  void reserve(std::string_view name);

  const Scalars& latest() const;
  /// Without waiting for a GPU, so that some may be of the iteration before.
  const Scalars& latest_arrived() const { return latest_; }
  /// For the runner, which has values on their way from a GPU: called before any window is taken, and by `latest`.
  void call_before_reading(std::function<void()> callable) { *before_read_ = std::move(callable); }

 private:
  template <class Change>
  void change_sums(std::string_view name, const Change& change);

  Scalars latest_;
  std::vector<std::weak_ptr<Window>> windows_;
  std::shared_ptr<std::function<void()>> before_read_ = std::make_shared<std::function<void()>>();
};

}  // namespace hookline
