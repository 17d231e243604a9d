#include <hookline/core/log.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <iomanip>
#include <mutex>
#include <sys/ioctl.h>
#include <unistd.h>
#include <utility>

#include <spdlog/logger.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <hookline/core/error.h>

namespace hookline {
namespace {

constexpr const char* kPattern = "%Y-%m-%d %H:%M:%S,%e - hookline - %v";

struct Log {
  Log() {
    for (spdlog::logger* logger : {&out, &err, &files}) {
      logger->set_pattern(kPattern);
      logger->flush_on(spdlog::level::trace);
    }
    // A run goes on without its console.
    for (spdlog::logger* logger : {&out, &err}) logger->set_error_handler([](const std::string& /*problem*/) {});
  }

  void draw_status(std::string_view text) const {
    if (status.empty() && text.empty()) return;
    std::fputs(concat("\r\x1B[K", text).c_str(), stdout);
    std::fflush(stdout);
  }

  std::mutex mutex;
  spdlog::logger out{"out", std::make_shared<spdlog::sinks::stdout_sink_st>()};
  spdlog::logger err{"err", std::make_shared<spdlog::sinks::stderr_sink_st>()};
  spdlog::logger files{"files"};
  LogLevel threshold = LogLevel::info;
  std::string status;
  std::shared_ptr<Console> console;
};

Log& the_log() {
  static Log log;
  return log;
}

LogDiversion::Receiver& diversion() {
  thread_local LogDiversion::Receiver receiver;
  return receiver;
}

std::shared_ptr<Console> current_console() {
  const std::scoped_lock lock(the_log().mutex);
  return the_log().console;
}

std::string with_time(const std::string& text) {
  spdlog::memory_buf_t line;
  spdlog::pattern_formatter(kPattern).format({"", spdlog::level::info, text}, line);
  return {line.data(), line.size()};
}

void write(LogLevel level, std::string_view message, bool to_console) {
  if (diversion()) return diversion()(level, message);
  Log& log = the_log();
  std::unique_lock lock(log.mutex);
  if (level < log.threshold) return;
  constexpr std::array kLevelNames{"DEBUG", "INFO", "WARNING", "ERROR"};  // As Python's logging spells them.
  const std::string text = concat(kLevelNames.at(static_cast<size_t>(level)), " - ", printable(message));
  log.files.info(spdlog::string_view_t(text));
  if (!to_console) return;
  if (const std::shared_ptr<Console> console = log.console) {
    lock.unlock();  // It may wait for a lock of its own, whose holder is about to log.
    return console->write(level, with_time(text));
  }
  log.draw_status("");
  (level >= LogLevel::warning ? log.err : log.out).info(spdlog::string_view_t(text));
  log.draw_status(log.status);
}

}  // namespace

void log_line(LogLevel level, std::string_view message) { write(level, message, true); }
void log_to_files(LogLevel level, std::string_view message) { write(level, message, false); }

void set_log_level(LogLevel level) {
  const std::scoped_lock lock(the_log().mutex);
  the_log().threshold = level;
}

std::string printable(std::string_view text) {
  std::string safe;
  for (const char c : text) {
    const int code = static_cast<unsigned char>(c);
    if ((code < 0x20 && c != '\n' && c != '\t') || code == 0x7F) {
      safe += concat("\\x", std::hex, std::setfill('0'), std::setw(2), code);
    } else {
      safe += c;
    }
  }
  return safe;
}

std::shared_ptr<Console> set_console(std::shared_ptr<Console> console) {
  const std::scoped_lock lock(the_log().mutex);
  return std::exchange(the_log().console, std::move(console));
}

bool hides_lines_behind_status() {
  const std::shared_ptr<Console> console = current_console();
  return !console || console->hides_lines_behind_status();
}

int terminal_width() {
  if (const std::shared_ptr<Console> console = current_console()) return console->width();
  const char* term = std::getenv("TERM");
  if (isatty(STDOUT_FILENO) == 0 || (term != nullptr && std::string_view(term) == "dumb")) return 0;
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void set_status_line(std::string_view text) {
  if (terminal_width() == 0) return;
  const std::string safe = printable(text);
  if (const std::shared_ptr<Console> console = current_console()) return console->set_status(safe);
  Log& log = the_log();
  const std::scoped_lock lock(log.mutex);
  log.draw_status(safe);
  log.status = safe;
}

LogDiversion::LogDiversion(Receiver receiver) : outer_(std::exchange(diversion(), std::move(receiver))) {}
LogDiversion::~LogDiversion() { diversion() = std::move(outer_); }

struct LogFile::Sink {
  spdlog::sink_ptr file;
};

LogFile::LogFile(const std::filesystem::path& file) : sink_(std::make_unique<Sink>()) {
  try {
    sink_->file = std::make_shared<spdlog::sinks::basic_file_sink_st>(file.string());
  } catch (const spdlog::spdlog_ex& error) {
    throw Error(concat(error.what(), "; choose a work folder that can be written"));
  }
  sink_->file->set_pattern(kPattern);
  const std::scoped_lock lock(the_log().mutex);
  the_log().files.sinks().push_back(sink_->file);
}

LogFile::~LogFile() {
  const std::scoped_lock lock(the_log().mutex);
  std::erase(the_log().files.sinks(), sink_->file);
}

}  // namespace hookline
