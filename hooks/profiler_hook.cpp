#include <hookline/hooks/profiler_hook.h>

#include <hookline/core/json.h>
#include <hookline/core/paths.h>
#include <hookline/formats/atomic_file.h>

namespace hookline {
namespace {

/// Viewers fail on much larger traces.
constexpr size_t kMostSpans = 500'000;

double microseconds(Span::Clock::duration duration) {
  return std::chrono::duration<double, std::micro>(duration).count();
}

}  // namespace

ProfilerHook::ProfilerHook(const Config& config)
    : by_epoch_(config.get("by_epoch", true)),
      left_(config.get<int64_t>("profile_times", config.get<int64_t>("profile_iters", 1))),
      file_(get_optional_path(config, "json_trace_path")) {
  config.require(left_ >= 1, config.has("profile_iters") ? "profile_iters" : "profile_times", "must be at least 1");
}

void ProfilerHook::before_run(Runner& runner) {
  spans_ = std::make_shared<std::vector<Span>>();
  runner.trace([spans = spans_](const Span& span) { spans->push_back(span); });
}

void ProfilerHook::after_train_iter(Runner& runner) {
  if (!by_epoch_ || (!runner.is_epoch_based() && end_of_epoch(runner))) count(runner);
  if (spans_ && spans_->size() > kMostSpans) finish(runner);
}

void ProfilerHook::after_train_epoch(Runner& runner) {
  if (by_epoch_) count(runner);
}

void ProfilerHook::count(Runner& runner) {
  if (--left_ == 0) finish(runner);
}

void ProfilerHook::finish(Runner& runner) {
  const std::shared_ptr<std::vector<Span>> spans = std::exchange(spans_, nullptr);
  if (!spans || spans->empty()) return;
  runner.trace(nullptr);
  const Span::Clock::time_point start = std::ranges::min(*spans, {}, &Span::begin).begin;
  List events;
  for (const Span& span : *spans) {
    events.emplace_back(Dict{{"name", span.name},
                             {"cat", span.category},
                             {"ph", "X"},
                             {"ts", microseconds(span.begin - start)},
                             {"dur", microseconds(span.end - span.begin)},
                             {"pid", runner.rank()},
                             {"tid", 0}});
  }
  std::filesystem::path file = file_.value_or(runner.work_dir() / (runner.timestamp() + ".trace.json"));
  if (runner.rank() > 0) file.replace_extension(concat(".rank", runner.rank(), file.extension().string()));
  try {
    if (file.has_parent_path()) std::filesystem::create_directories(file.parent_path());
    runner.claim_file(file);
    AtomicFile output(file);
    output.write(to_json(Dict{{"traceEvents", events}}));
    output.commit();
    log_info("Wrote a trace to ", file.string());
  } catch (const std::exception& error) {
    log_warning("The trace is lost: ", error.what());
  }
}

}  // namespace hookline
