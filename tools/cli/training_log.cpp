#include <hookline/tools/cli/training_log.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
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

/// One file, which is a whole run or the part of one between two resumes.
struct LogPart {
  // Our own header has these.
  std::optional<double> start_iter() const { return stated("start_iter"); }
  /// 0 in a log by iteration.
  std::optional<double> epoch_length() const {
    return header.get("by_epoch") == Value(false) ? std::optional(0.0) : stated("epoch_length");
  }

  std::optional<double> stated(const char* key) const {
    return header.get(key).is_number() ? std::optional(header.at(key).real()) : std::nullopt;
  }

  std::filesystem::path folder;
  Value header;
  List records;
};

/// mmengine's scalars.json has no `mode`. Its `iter` is of the whole run, and a validation has only a `step`: its
/// epoch, or its iteration.
Value as_mmcv_logs_it(const Value& record, const List& earlier) {
  if (!record.get("step").is_number() || !record.get("mode").is_null()) return record;
  Dict line = record.dict();
  line.erase("step");
  const bool is_val = !line.contains("iter") && !line.contains("lr");
  const auto before = [&](const char* key) { return earlier.empty() ? 1 : earlier.back().at(key).real(); };
  line.set("mode", is_val ? "val" : "train");
  if (!line.contains("iter")) line.set("iter", std::max(before("iter"), record.at("step").real()));
  if (!line.contains("epoch")) line.set("epoch", before("epoch"));
  return line;
}

LogPart read_part(const std::string& file) {
  std::string text = read_text(file);
  std::ranges::replace(text, '\r', '\n');
  Value header;
  List records;
  int64_t damaged = 0;
  for (const std::string& line : split(text, '\n')) {
    if (line.find_first_not_of(" \t") == std::string::npos) continue;
    try {
      const Value record = as_mmcv_logs_it(parse_json(line), records);
      const auto is_count = [&](const char* key) {
        return record.get(key).is_number() && std::isfinite(record.at(key).real());
      };
      if (is_count("epoch") && is_count("iter")) records.push_back(record);
      if (records.empty()) header = record;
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
  const std::filesystem::path folder = std::filesystem::absolute(file).lexically_normal().parent_path();
  if (folder.filename() != "vis_data") return {folder, header, std::move(records)};
  return {folder.parent_path().parent_path(), Dict{{"by_epoch", false}}, std::move(records)};
}

bool is_training(const Value& record) { return record.get("mode") != Value("val"); }

/// The epoch and the iteration. A validation's `iter` may count its own batches, so it stands at its epoch's end.
std::pair<double, double> position_of(const Value& record) {
  return {record.at("epoch").real(), is_training(record) ? record.at("iter").real() : INFINITY};
}

/// mmcv's logs do not say. A run from the start has its first line after as many iterations as lie between two.
bool is_resumed(const LogPart& part) {
  if (part.start_iter()) return part.start_iter() > 0;
  const auto first = std::ranges::find_if(part.records, is_training);
  if (first == part.records.end()) return false;
  const auto second = std::find_if(first + 1, part.records.end(), is_training);
  const auto [epoch, iter] = position_of(*first);
  return epoch > 1 || second == part.records.end() || iter > std::abs(position_of(*second).second - iter);
}

/// The nearest log that begins earlier: in the same folder, or else with the same seed.
std::optional<size_t> find_previous(const std::vector<LogPart>& parts, size_t index) {
  const LogPart& part = parts[index];
  if (part.records.empty() || !is_resumed(part)) return std::nullopt;
  for (const bool by_folder : {true, false}) {
    for (size_t back = 1; back < parts.size(); ++back) {
      const size_t candidate = (index + parts.size() - back) % parts.size();
      const LogPart& other = parts[candidate];
      const Value& seed = other.header.get("seed");
      const bool is_related =
          by_folder ? other.folder == part.folder : !seed.is_null() && seed == part.header.get("seed");
      if (is_related && !other.records.empty() && position_of(other.records[0]) < position_of(part.records[0]))
        return candidate;
    }
  }
  return std::nullopt;
}

/// What an epoch adds to a record's `iter` in the logs of one run, which is 0 if they count by iteration.
/// Those that do not say have counted afresh in each epoch if a later epoch has no later iteration.
double find_epoch_length(const std::vector<const LogPart*>& run) {
  std::vector<std::pair<double, double>> positions;
  for (const LogPart* part : run) {
    if (const std::optional<double> stated = part->epoch_length()) return *stated;
    const auto earlier = std::ssize(positions);
    for (const Value& record : part->records) {
      if (is_training(record)) positions.push_back(position_of(record));
    }
    // Within one file, since mmcv's IterBasedRunner counts epochs afresh after a resume.
    const auto goes_on = [](const auto& a, const auto& b) { return a.first < b.first && a.second < b.second; };
    if (std::adjacent_find(positions.begin() + earlier, positions.end(), goes_on) != positions.end()) return 0;
  }
  std::ranges::sort(positions);
  const auto starts_again = [](const auto& a, const auto& b) { return a.first < b.first && b.second <= a.second; };
  if (std::ranges::adjacent_find(positions, starts_again) == positions.end()) return 0;
  return std::ranges::max(positions, {}, &std::pair<double, double>::second).second;
}

OrderedMap<std::vector<Point>> to_series(const LogPart& part, double epoch_length, double offset) {
  OrderedMap<std::vector<Point>> series;
  double iteration = part.start_iter().value_or(0);
  for (auto record = part.records.begin(); record != part.records.end(); ++record) {
    const double epoch = record->at("epoch").real();
    if (is_training(*record) || part.epoch_length() == 0) {
      iteration = (epoch - 1) * epoch_length + record->at("iter").real();
    } else if (const auto next = record + 1;
               next == part.records.end() || !is_training(*next) || next->at("epoch").real() > epoch) {
      iteration = std::max(iteration, epoch * epoch_length);  // Unless the epoch goes on after this validation.
    }
    for (const auto& [key, value] : record->dict()) {
      if (key == "epoch" || key == "iter" || (key == "lr" && !is_training(*record))) continue;
      const std::string name = is_training(*record) ? key : "val " + key;
      if (value.is_number()) series[name].push_back({offset + iteration, value.real()});
      if (!value.is(Value::Kind::dict)) continue;
      for (const auto& [member, number] : value.dict()) {
        if (number.is_number()) series[concat(name, ' ', member)].push_back({offset + iteration, number.real()});
      }
    }
  }
  return series;
}

}  // namespace

std::vector<TrainingLog> read_training_logs(const std::vector<std::string>& files) {
  std::vector<LogPart> parts(files.size());
  std::ranges::transform(files, parts.begin(), read_part);
  std::vector<TrainingLog> logs(parts.size());
  for (size_t i = 0; i < parts.size(); ++i) logs[i].previous = find_previous(parts, i);

  // Each run's parts, under the index of its first.
  std::vector<std::vector<const LogPart*>> runs(parts.size());
  std::vector<size_t> firsts(parts.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    for (std::optional<size_t> earlier = i; earlier; earlier = logs[*earlier].previous) firsts[i] = *earlier;
    runs[firsts[i]].push_back(&parts[i]);
  }
  std::vector<double> lengths(parts.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    const std::optional<double> stated = parts[i].epoch_length();
    lengths[i] = stated ? *stated : find_epoch_length(runs[firsts[i]]);
  }

  for (size_t i = 0; i < parts.size(); ++i) {
    // After a resume with another batch size, the earlier epochs keep the iterations that they had.
    double offset = 0;
    size_t later = i;
    for (std::optional<size_t> earlier = logs[i].previous; earlier; earlier = logs[later].previous) {
      if (lengths[later] > 0 && lengths[*earlier] > 0)
        offset += parts[later].start_iter().value_or(0) * (lengths[*earlier] / lengths[later] - 1);
      later = *earlier;
    }
    logs[i].series = to_series(parts[i], lengths[i], offset);
  }
  return logs;
}

OrderedMap<std::vector<Point>> read_training_log(const std::string& file) {
  return read_training_logs({file}).front().series;
}

}  // namespace hookline
