#include <hookline/tools/cli/run_folder.h>

#include <algorithm>
#include <cmath>

#include <hookline/core/json.h>
#include <hookline/formats/byte_reader.h>

namespace hookline {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMostSettingsBytes = uint64_t{64} << 20U;

/// Sorted by name, which for logs is by time.
std::vector<std::string> files_ending_in(const fs::path& folder, std::string_view ending) {
  std::vector<std::string> files;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.path().string().ends_with(ending)) files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

std::vector<std::string> logs_in(const fs::path& folder) {
  std::vector<std::string> logs = files_ending_in(folder, ".log.json");
  std::vector<std::string> places = files_ending_in(folder, "");
  places.push_back(folder);
  for (const fs::path place : places) {
    if (logs.empty() || logs.back().ends_with("scalars.json"))
      std::ranges::copy(files_ending_in(place / "vis_data", "scalars.json"), std::back_inserter(logs));
  }
  return logs;
}

/// The last log that has records, after those that it continues.
TrainingLog last_run_of(std::vector<TrainingLog> logs) {
  TrainingLog whole;
  std::optional<size_t> index;
  for (size_t i = 0; i < logs.size(); ++i) index = logs[i].series.empty() ? index : i;
  for (double end = INFINITY; index; index = logs[*index].previous) {
    double start = end;
    for (auto& [key, points] : logs[*index].series) {
      start = std::min(start, points.front().iteration);
      std::erase_if(points, [&](const Point& point) { return point.iteration >= end; });
      std::vector<Point>& later = whole.series[key];
      later.insert(later.begin(), points.begin(), points.end());
    }
    end = start;
  }
  for (const std::string& key : whole.series.keys()) {
    if (whole.series.at(key).empty()) whole.series.erase(key);
  }
  return whole;
}

Value read_json_or_null(const fs::path& file) try {
  return parse_json(read_bytes(file, kMostSettingsBytes));
} catch (const Error&) {
  return nullptr;
}

void add_settings(const Value& value, const std::string& key, OrderedMap<std::string>& settings) {
  const std::string prefix = key.empty() ? "" : key + '.';
  if (value.is(Value::Kind::dict)) {
    for (const auto& [name, member] : value.dict()) add_settings(member, prefix + name, settings);
  } else if (value.is(Value::Kind::list) && !value.list().empty() && value.list().front().is(Value::Kind::dict)) {
    for (size_t i = 0; i < value.list().size(); ++i) add_settings(value.list()[i], concat(prefix, i), settings);
  } else {
    settings.set(key, to_json(value));
  }
}

/// Upstream dumps each variable from the start of a line, and indents what continues it.
OrderedMap<std::string> variables_in(const std::string& python) {
  OrderedMap<std::string> variables;
  std::string name;
  for (std::string line : split(python, '\n')) {
    if (const size_t mark = line.find(" = "); mark != std::string::npos && mark == line.find(' ')) {
      name = line.substr(0, mark);
      line.erase(0, mark + 3);
    }
    if (!name.empty()) variables[name] += line.erase(0, std::min(line.find_first_not_of(' '), line.size())) + ' ';
  }
  return variables;
}

void find_config(const fs::path& folder, RunFolder& run) {
  const auto is_newer = [&](const fs::path& file) {
    return run.config_file.empty() || fs::last_write_time(file) > fs::last_write_time(run.config_file);
  };
  for (const std::string& file : files_ending_in(folder, ".json")) {
    const Value config = file.ends_with(".log.json") ? Value() : read_json_or_null(file);
    if (config.get("written_by_hookline").is_null() || !is_newer(file)) continue;
    run.config_file = file;
    add_settings(config, "", run.settings = {});
  }
  const std::vector<std::string> dumps = files_ending_in(folder, ".py");
  if (run.config_file.empty() && dumps.size() == 1)
    run.settings = variables_in(read_bytes(dumps.front(), kMostSettingsBytes));
}

}  // namespace

RunFolder RunFolder::read(const std::string& path) {
  const bool is_folder = fs::is_directory(path);
  const std::vector<std::string> logs = is_folder ? logs_in(path) : std::vector{path};
  RunFolder run{.name = path, .log = last_run_of(read_training_logs(logs))};
  if (const Value results = is_folder ? read_json_or_null(fs::path(path) / "results.json") : Value();
      !results.get("versions").get("hookline").is_null())
    run.results = results;
  if (logs.empty() && run.results.is_null())
    throw ConfigError(path + ": has no .log.json, vis_data/scalars.json or results.json; name a run's work folder");
  if (is_folder) find_config(path, run);
  return run;
}

}  // namespace hookline
