#pragma once

#include <filesystem>

#include <hookline/runner/hook.h>

namespace hookline {

/// Writes a Chrome trace of a run's first epochs or iterations: each hook in each event, the forward passes, and the
/// waits for data. Each rank writes its own.
class HOOKLINE_API ProfilerHook : public Hook {
 public:
  explicit ProfilerHook(const Config& config = {});

  Priority default_priority() const override { return Priority::LOWEST; }
  void before_run(Runner& runner) override;
  void after_train_iter(Runner& runner) override;
  void after_train_epoch(Runner& runner) override;
  void after_run(Runner& runner) override { finish(runner); }
  void on_exception(Runner& runner) override { finish(runner); }

 private:
  void count(Runner& runner);
  void finish(Runner& runner);

  bool by_epoch_;
  int64_t left_;
  std::optional<std::string> file_;
  /// Null unless it is tracing.
  std::shared_ptr<std::vector<Span>> spans_;
};

}  // namespace hookline
