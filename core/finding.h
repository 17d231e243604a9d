#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include <hookline/core/error.h>
#include <hookline/core/text.h>

namespace hookline {

/// Something to say of a config.
struct HOOKLINE_API Finding {
  enum class Kind : uint8_t {
    /// It stops a run.
    unsupported,
    /// It has no effect, or not the one that was meant.
    ignored,
    /// It means something else than upstream, on purpose.
    changed
  };

  /// The finding that an exception is. It has an origin and a key if the exception came from a Location.
  static Finding of(const std::exception_ptr& error);
  /// "origin: key: message".
  std::string text() const;

  /// A dotted path, or "" if it concerns the file as a whole.
  std::string key;
  std::string message;
  /// Where the key was written: the config, one of its bases, or a flag.
  std::string origin;
  Kind kind = Kind::unsupported;
};

/// A place in a config. What is said of it goes to the log, or to `hookline check` as a Finding.
struct HOOKLINE_API Location {
  /// "origin: key".
  std::string text() const { return key.empty() ? origin : origin + ": " + key; }

  /// For an option that is ignored.
  template <class... Parts>
  void warn(const Parts&... parts) const {
    report(Finding::Kind::ignored, concat(parts...));
  }
  /// For one whose meaning is changed.
  template <class... Parts>
  void note(const Parts&... parts) const {
    report(Finding::Kind::changed, concat(parts...));
  }
  template <class... Parts>
  [[noreturn]] void fail(const Parts&... parts) const {
    throw ConfigError(Finding{key, concat(parts...), origin});
  }
  /// As `rethrow_with_context`.
  [[noreturn]] void rethrow() const;

  void report(Finding::Kind kind, std::string message) const;

  std::string origin;
  std::string key = {};
};

/// While it lives, what this thread's Locations warn of and note goes to a function, and not to the log.
class HOOKLINE_API FindingDiversion {
 public:
  using Receiver = std::function<void(const Finding&)>;

  explicit FindingDiversion(Receiver receiver);
  FindingDiversion(const FindingDiversion&) = delete;
  FindingDiversion& operator=(const FindingDiversion&) = delete;
  ~FindingDiversion();

 private:
  Receiver outer_;
};

}  // namespace hookline
