#include <hookline/runner/results_file.h>

#include <cmath>
#include <sys/resource.h>

#include <torch/version.h>

#include <hookline/core/json.h>
#include <hookline/core/log.h>
#include <hookline/core/version.h>
#include <hookline/formats/atomic_file.h>
#include <hookline/formats/byte_reader.h>

namespace hookline {
namespace {

/// Strict readers of JSON take no NaN.
Value with_nulls_for_non_finite(const Value& value) {
  if (!value.is(Value::Kind::dict))
    return value.is(Value::Kind::real) && !std::isfinite(value.real()) ? Value() : value;
  Dict members;
  for (const auto& [key, member] : value.dict()) members.set(key, with_nulls_for_non_finite(member));
  return members;
}

/// Null unless a run has written the file.
Value read_results(const std::filesystem::path& file) try {
  Value earlier = parse_json(read_bytes(file, uint64_t{64} << 20U));
  return earlier.at("versions").dict().contains("hookline") && earlier.at("iter").integer() >= 0 ? earlier : Value();
} catch (const Error&) {
  return {};
}

/// Whether a run which goes on from `iter` makes them obsolete.
bool is_continued_from(const Value& earlier, int64_t iter) {
  return !earlier.is_null() && (earlier.get("status") != Value("finished") || earlier.at("iter").integer() <= iter);
}

}  // namespace

void ResultsFile::begin(bool is_resumed) {
  begun_ = Clock::now();
  start_iter_ = runner_.iter();
  is_resumed_ = is_resumed;
  write("running", nullptr);
}

void ResultsFile::update() {
  if (begun_ && !has_ended_ && Clock::now() - written_ > std::chrono::seconds(5)) write("running", nullptr);
}

void ResultsFile::end(const std::exception_ptr& error) {
  if (std::exchange(has_ended_, true)) return;
  if (error) return write("failed", message_of(error));
  if (!state_.stop_reason) return write("finished", nullptr);
  write(runner_.is_interrupted() ? "interrupted" : "stopped", *state_.stop_reason);
}

Dict ResultsFile::seconds() const {
  const auto since = [](Clock::time_point start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
  };
  const double running = begun_ ? since(*begun_) : 0;
  const double total = since(made_);
  const double others = forward_.data_seconds() + state_.evaluation_seconds + state_.checkpoint_seconds;
  return {{"total", total},
          {"setup", total - running},
          {"data", forward_.data_seconds()},
          {"training", std::max(running - others, 0.0)},
          {"evaluation", state_.evaluation_seconds},
          {"checkpoints", state_.checkpoint_seconds}};
}

void ResultsFile::write(const std::string& status, const Value& reason) {
  namespace fs = std::filesystem;
  if (runner_.rank() != 0 || runner_.work_dir().empty()) return;
  written_ = Clock::now();
  const fs::path file = runner_.work_dir() / "results.json";
  try {
    const Value earlier = is_claimed_ ? Value() : read_results(file);
    if (!is_claimed_ && !(is_resumed_ && is_continued_from(earlier, start_iter_))) runner_.claim_file(file);
    is_claimed_ = true;
    const fs::path folder = fs::absolute(runner_.checkpoint_dir());
    Dict last;
    for (const auto& [name, score] : state_.metrics) last.set(name, score);
    std::error_code absent;
    const fs::path latest = fs::canonical(folder / "latest.pth", absent);
    const Dict time = seconds();
    const auto samples = static_cast<double>(forward_.training_samples() * runner_.world_size());
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    Dict results{
        {"status", status},
        {"reason", reason},
        {"epoch", runner_.epoch()},
        {"iter", runner_.iter()},
        {"start_iter", start_iter_},
        {"best", state_.record.best(folder)},
        {"last", Dict{{"metrics", last}, {"checkpoint", absent || !begun_ ? Value() : Value(latest.string())}}},
        {"skipped_updates", state_.record.skipped_updates},
        {"seconds", time},
        {"samples_per_second", samples / (time.at("data").real() + time.at("training").real())},
        {"peak_memory_mb", static_cast<double>(usage.ru_maxrss) / 1024},
        {"seed", runner_.seed()},
        {"ranks", runner_.world_size()},
        {"versions", Dict{{"hookline", HOOKLINE_VERSION}, {"torch", TORCH_VERSION}, {"build", describe_build()}}}};
    // A start that fails leaves the folder's checkpoints as they were, and must not hide them.
    for (const char* key : {"epoch", "iter", "best", "last", "skipped_updates"}) {
      if (!begun_ && !earlier.is_null()) results.set(key, earlier.get(key));
    }
    AtomicFile output(file);
    output.write(to_json(with_nulls_for_non_finite(results), /*indented=*/true) + '\n');
    output.commit();
  } catch (const std::exception& error) {
    log_warning("The results cannot be written: ", error.what());
  }
}

}  // namespace hookline
