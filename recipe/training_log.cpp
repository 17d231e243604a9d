#include <hookline/recipe/training_log.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>

#include <hookline/core/encoding.h>
#include <hookline/core/json.h>
#include <hookline/core/log.h>

namespace hookline {
namespace {

constexpr uintmax_t kMostBytes = uintmax_t{256} << 20U;

std::string read_text(const std::string& file) {
  std::error_code problem;
  const uintmax_t size = std::filesystem::file_size(file, problem);
  if (problem) throw ConfigError(concat(file, ": cannot be read: ", problem.message(), "; name a .log.json file"));
  if (size > kMostBytes)
    throw ConfigError(concat(file, ": larger than the limit of ", kMostBytes >> 20U, " MiB for a log"));
  std::ifstream stream(file, std::ios::binary);
  if (!stream) throw ConfigError(concat(file, ": cannot be read: ", std::strerror(errno)));
  try {
    return to_utf8(std::string(std::istreambuf_iterator<char>(stream), {}));
  } catch (const Error& error) {
    throw ConfigError(concat(file, ": ", error.what()));
  }
}

List read_records(const std::string& file) {
  std::string text = read_text(file);
  std::ranges::replace(text, '\r', '\n');
  List records;
  int64_t damaged = 0;
  for (const std::string& line : split(text, '\n')) {
    if (line.find_first_not_of(" \t") == std::string::npos) continue;
    try {
      const Value record = parse_json(line);
      if (record.get("epoch").is_number() && record.get("iter").is_number()) records.push_back(record);
    } catch (const Error&) {
      // A run that was killed leaves its last line cut.
      if (++damaged > 100 && records.empty()) break;
    }
  }
  if (records.empty() && damaged > 0)
    throw ConfigError(file + ": has no records of training; name a <timestamp>.log.json file");
  // A work folder has such a log for each run that was stopped early, and a wildcard takes them along.
  if (records.empty()) log_warning(file, ": has no records of training, so it has no line");
  if (damaged > 0) log_warning(file, ": ", damaged, " lines are not JSON, and are left out");
  return records;
}

bool is_training(const Value& record) { return record.get("mode") != Value("val"); }

/// A log by epoch counts iterations afresh in each, and says only roughly how many it has. 0 for a log by iteration.
double guess_epoch_length(const List& records) {
  double longest = 0;
  double last = 0;
  bool starts_again = false;
  for (const Value& record : records) {
    if (!is_training(record)) continue;
    const double iter = record.at("iter").real();
    starts_again = starts_again || iter <= last;
    last = iter;
    longest = std::max(longest, iter);
  }
  return starts_again ? longest : 0;
}

}  // namespace

OrderedMap<std::vector<Point>> read_training_log(const std::string& file) {
  const List records = read_records(file);
  const double epoch_length = guess_epoch_length(records);
  OrderedMap<std::vector<Point>> series;
  double iteration = 0;
  for (const Value& record : records) {
    const double epoch = record.at("epoch").real();
    if (is_training(record)) {
      iteration = (epoch - 1) * epoch_length + record.at("iter").real();
    } else if (epoch_length > 0 || iteration == 0) {
      iteration = std::max(iteration, epoch * epoch_length);
    }
    for (const auto& [key, value] : record.dict()) {
      if (key == "epoch" || key == "iter" || (key == "lr" && !is_training(record))) continue;
      const std::string name = is_training(record) ? key : "val " + key;
      if (value.is_number()) series[name].push_back({iteration, value.real()});
      if (!value.is(Value::Kind::dict)) continue;
      for (const auto& [part, number] : value.dict()) {
        if (number.is_number()) series[concat(name, ' ', part)].push_back({iteration, number.real()});
      }
    }
  }
  return series;
}

}  // namespace hookline
