#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include <hookline/core/text.h>

namespace hookline {

enum class LogLevel : uint8_t { debug, info, warning, error };

/// Info and below go to standard output, warnings and errors to standard error, and all to every open LogFile.
/// Control characters are escaped, so text from a file cannot drive the terminal.
HOOKLINE_API void log_line(LogLevel level, std::string_view message);

template <class... Parts>
void log_info(const Parts&... parts) {
  log_line(LogLevel::info, concat(parts...));
}

template <class... Parts>
void log_warning(const Parts&... parts) {
  log_line(LogLevel::warning, concat(parts...));
}

/// To the open LogFiles only.
HOOKLINE_API void log_to_files(LogLevel level, std::string_view message);

/// Drops messages below this level. The default is info.
HOOKLINE_API void set_log_level(LogLevel level);

/// The text with its control characters, other than line breaks and tabs, written as \xNN.
HOOKLINE_API std::string printable(std::string_view text);

/// The width of the terminal on standard output, or 0 if there is none.
HOOKLINE_API int terminal_width();

/// Keeps one line below the log on a terminal, and redraws it after each message. "" removes it.
HOOKLINE_API void set_status_line(std::string_view text);

/// Takes the place of standard output and standard error, as a notebook's cell does. Any thread may call it.
class HOOKLINE_API Console {
 public:
  virtual ~Console() = default;

  /// A whole line, with its time and its level.
  virtual void write(LogLevel level, const std::string& line) = 0;
  /// As `terminal_width` and `set_status_line`.
  virtual int width() const = 0;
  virtual void set_status(const std::string& text) = 0;
  /// Whether a progress bar stands in place of the lines that training logs, and not below them.
  virtual bool hides_lines_behind_status() const = 0;
};

/// Null stands for the standard streams. Returns the one before.
HOOKLINE_API std::shared_ptr<Console> set_console(std::shared_ptr<Console> console);
/// See Console.
HOOKLINE_API bool hides_lines_behind_status();

/// While it lives, this thread's messages of every level go to a function, and nowhere else.
class HOOKLINE_API LogDiversion {
 public:
  using Receiver = std::function<void(LogLevel, std::string_view)>;

  explicit LogDiversion(Receiver receiver);
  LogDiversion(const LogDiversion&) = delete;
  LogDiversion& operator=(const LogDiversion&) = delete;
  ~LogDiversion();

 private:
  Receiver outer_;
};

/// While it lives, the log is appended to a file too, flushed line by line.
class HOOKLINE_API LogFile {
 public:
  explicit LogFile(const std::filesystem::path& file);
  LogFile(const LogFile&) = delete;
  LogFile& operator=(const LogFile&) = delete;
  ~LogFile();

 private:
  struct Sink;
  std::unique_ptr<Sink> sink_;
};

}  // namespace hookline
