#include <hookline/hooks/loggers/tensorboard_logger_hook.h>

#include <unistd.h>

#include <hookline/core/paths.h>
#include <hookline/formats/tfevents.h>

namespace hookline {

TensorboardLoggerHook::TensorboardLoggerHook(const Config& config)
    : LoggerHook(config), folder_(get_optional_path(config, "log_dir")) {}

void TensorboardLoggerHook::before_run(Runner& runner) {
  if (runner.rank() != 0) return;
  const std::filesystem::path folder = folder_.value_or(runner.work_dir() / "tf_logs");
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  // TensorBoard reads a folder's files in the order of their names.
  const auto now = std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  const std::string stamp = std::to_string(now);
  path_ = folder / concat("events.out.tfevents.", stamp.substr(0, stamp.size() - 6), '.',
                          stamp.substr(stamp.size() - 6), '.', getpid());
  file_.open(path_, std::ios::binary);
  append(tfevents_header() + tfevents_restart(runner.iter() + 1));
}

void TensorboardLoggerHook::log(Runner& /*runner*/, const LogRecord& record) {
  append(tfevents_scalars(record.step, record.tagged()));
}

void TensorboardLoggerHook::append(const std::string& record) {
  if (path_.empty() || file_ << record << std::flush) return;
  log_warning(std::exchange(path_, {}).string(),
              ": cannot be written, so it ends here; check the folder and the free space");
}

}  // namespace hookline
