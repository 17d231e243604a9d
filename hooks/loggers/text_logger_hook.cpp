#include <hookline/hooks/loggers/text_logger_hook.h>

#include <iomanip>

#include <hookline/core/json.h>
#include <hookline/core/metric_names.h>
#include <hookline/core/progress_bar.h>

namespace hookline {
namespace {

bool is_timing(std::string_view name) { return name == "time" || name == "data_time"; }

std::string validation_line(const LogRecord& record) {
  std::vector<std::string> items;
  for (const auto& [name, value] : record.values) {
    if (!is_of_absent_class(name, value)) items.push_back(concat(name, ": ", format_fixed(value, 4)));
  }
  const std::string epoch = record.by_epoch ? concat("Epoch(val) [", record.epoch, "]") : "Iter(val) ";
  return concat(epoch, '[', record.iter, "]\t", join(items));
}

Value to_json_line(const LogRecord& record) {
  Dict line{{"mode", record.mode == Mode::train ? "train" : "val"}, {"epoch", record.epoch}, {"iter", record.iter}};
  Dict rates;
  for (const auto& [name, rate] : record.lr) rates.set(name, rate);
  if (!rates.empty()) line.set("lr", rates.contains("") ? rates.at("") : Value(rates));
  for (const auto& [name, value] : record.values) line.set(line.contains(name) ? "logged_" + name : name, value);
  if (const double* norm = record.health.find("grad_norm"); norm != nullptr && !line.contains("grad_norm"))
    line.set("grad_norm", *norm);
  if (const double* skipped = record.health.find("skipped_updates"); skipped != nullptr && *skipped > 0)
    line.set("skipped_updates", *skipped);
  return line;
}

}  // namespace

void TextLoggerHook::before_run(Runner& runner) {
  if (runner.rank() != 0) return;
  has_bar_ = terminal_width() > 0;
  first_iter_ = runner.iter();
  started_ = Clock::now();
  if (runner.work_dir().empty()) return;
  json_path_ = runner.work_dir() / (runner.timestamp() + ".log.json");
  json_.open(json_path_, std::ios::app);
  // mmcv's records do not say where in the run they stand. With these, a plot can tell.
  write_json(Dict{{"env_info", describe_build()},
                  {"seed", runner.seed()},
                  {"by_epoch", counts_by_epoch(runner)},
                  {"epoch_length", runner.epoch_length()},
                  {"start_iter", runner.iter()}});
}

void TextLoggerHook::write_json(const Value& line) {
  if (json_path_.empty() || json_ << to_json(line) << '\n' << std::flush) return;
  log_warning(std::exchange(json_path_, {}).string(), ": cannot be written, so it ends here; check the free space");
}

double TextLoggerHook::iters_per_second(const Runner& runner) const {
  const std::chrono::duration<double> elapsed = Clock::now() - started_;
  return static_cast<double>(runner.iter() + 1 - first_iter_) / elapsed.count();
}

double TextLoggerHook::seconds_left(const Runner& runner) const {
  return static_cast<double>(runner.max_iters() - runner.iter() - 1) / iters_per_second(runner);
}

std::string TextLoggerHook::training_line(const Runner& runner, const LogRecord& record) const {
  std::vector<std::string> items;
  for (const auto& [name, rate] : record.lr) {
    items.push_back(concat(name.empty() ? "lr" : "lr_" + name, ": ", std::scientific, std::setprecision(3), rate));
  }
  items.push_back("eta: " + format_duration(seconds_left(runner)));
  for (const char* name : {"time", "data_time"}) {
    if (const double* seconds = record.values.find(name))
      items.push_back(concat(name, ": ", format_fixed(*seconds, 3)));
  }
  for (const auto& [name, value] : record.values) {
    if (!is_timing(name)) items.push_back(concat(name, ": ", format_fixed(value, 4)));
  }
  const std::string epoch = record.by_epoch ? concat("Epoch [", record.epoch, "]") : "Iter ";
  return concat(epoch, '[', record.iter, '/', record.iters, "]\t", join(items));
}

void TextLoggerHook::log(Runner& runner, const LogRecord& record) {
  write_json(to_json_line(record));
  if (record.mode == Mode::val) return log_info(validation_line(record));
  (has_bar_ && hides_lines_behind_status() ? log_to_files : log_line)(LogLevel::info, training_line(runner, record));
}

void TextLoggerHook::after_train_iter(Runner& runner) {
  LoggerHook::after_train_iter(runner);
  if (!has_bar_ || (Clock::now() - bar_drawn_ < std::chrono::milliseconds(100) && !is_last_iter(runner))) return;
  bar_drawn_ = Clock::now();
  const double* loss = runner.log_buffer().latest_arrived().find("loss");
  const std::string label = runner.is_epoch_based() ? concat("epoch ", runner.epoch() + 1, '/', runner.max_epochs())
                                                    : concat("iter ", runner.iter() + 1, '/', runner.max_iters());
  const std::string figures =
      concat(loss != nullptr ? "loss " + format_fixed(*loss, 4) + "  " : "", format_fixed(iters_per_second(runner), 1),
             " it/s  ETA ", format_duration(seconds_left(runner)));
  const double fraction = static_cast<double>(runner.iter() + 1) / static_cast<double>(runner.max_iters());
  set_status_line(progress_bar(label, fraction, figures, terminal_width()));
}

void TextLoggerHook::after_run(Runner& /*runner*/) { set_status_line(""); }
void TextLoggerHook::on_exception(Runner& /*runner*/) { set_status_line(""); }

}  // namespace hookline
