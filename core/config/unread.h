#pragma once

#include <functional>
#include <string>

#include <hookline/core/config.h>

namespace hookline {

/// While it lives, this thread's `Config::reject_unread` asks it first about each key that nothing has read.
class UnreadKeyHandler {
 public:
  /// Returns whether it knows the key, of which it may warn. `owner` is the dict's type, or else what that belongs to.
  using Handler = std::function<bool(const std::string& owner, const Config& dict, const std::string& key)>;

  explicit UnreadKeyHandler(Handler handler);
  UnreadKeyHandler(const UnreadKeyHandler&) = delete;
  UnreadKeyHandler& operator=(const UnreadKeyHandler&) = delete;
  ~UnreadKeyHandler();

 private:
  Handler outer_;
};

}  // namespace hookline
