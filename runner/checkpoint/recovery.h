#pragma once

#include <hookline/runner/checkpoint/saver.h>

namespace hookline {

/// The points between events at which a run can be saved, and the way from an exception to a checkpoint of the last.
///
/// Until an iteration's update is made, a failure takes the run back to the last safe point. After it, there is no way
/// back, so the other hooks get the event, and the run fails at the next one.
class Recovery {
 public:
  Recovery(Runner& runner, World& world, PreparedModel& model, EventBus& bus, CheckpointSaver& saver, LoopState& state)
      : runner_(runner), world_(world), model_(model), bus_(bus), saver_(saver), state_(state) {}

  /// Saves if any rank has asked for it. Throws a failure that was put off.
  void reach_safe_point();
  /// The same, and waits until the last checkpoint is on disk.
  void reach_last_safe_point();

  /// Emits it, and watches for the moment after which there is no way back.
  void emit_after_train_iter();
  void note_backward() { has_begun_backward_ = true; }
  void note_update() { is_updated_ = state_.is_in_train_iter; }
  /// It rises whenever a weight is written to.
  int64_t count_writes() const;
  /// For weights that were swapped for a validation, and swapped back.
  void overlook_writes_since(int64_t count) { overlooked_writes_ += count_writes() - count; }
  void note_inexact(std::string reason) { failure_.inexact.push_back(std::move(reason)); }

  /// An EventBus::Catcher.
  bool goes_on_after(Event event, const std::string& id, const std::exception_ptr& cause);
  /// Tells the other ranks and the hooks, saves, and says how to resume.
  void fail(const std::exception_ptr& cause, const std::optional<ResumedFrom>& resumed);
  std::exception_ptr error() const { return failure_.error; }

 private:
  /// What a run goes back to, and how it tells what it could not undo.
  struct SafePoint {
    Progress progress;
    Value random_state;
    int64_t writes = 0;
    uint64_t gradients = 0;
  };

  void mark_safe_point();
  void record_error(const std::exception_ptr& cause);
  void go_back_to(const SafePoint& point);
  void save_after_failure(const std::optional<ResumedFrom>& resumed);
  void say_how_to_resume(const std::filesystem::path& saved, const std::optional<ResumedFrom>& resumed) const;

  Runner& runner_;
  World& world_;
  PreparedModel& model_;
  EventBus& bus_;
  CheckpointSaver& saver_;
  LoopState& state_;

  RunFailure failure_;
  std::optional<SafePoint> safe_point_;
  bool is_at_safe_point_ = false;
  /// In this iteration: whether `before_backward` was emitted, and whether the hook that updates is done.
  bool has_begun_backward_ = false;
  bool is_updated_ = false;
  int64_t overlooked_writes_ = 0;
};

}  // namespace hookline
