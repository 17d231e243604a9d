// From an exception to a checkpoint of the last consistent state.
//
// Until an iteration's update is made, a failure takes the run back to the last safe point. After it, there is no way
// back, so the other hooks get the event, and the run fails at the next one.

#include <ranges>

#include <hookline/runner/random_state.h>
#include <hookline/runner/runner_impl.h>

namespace hookline {
namespace {

/// Not those to BatchNorm's statistics, which the optimizer hook undoes.
int64_t count_buffer_writes(const ParameterTable& parameters) {
  int64_t writes = 0;
  for (const auto& [name, buffer] : parameters.buffers()) {
    if (!name.ends_with("running_mean") && !name.ends_with("running_var") && !name.ends_with("num_batches_tracked"))
      writes += buffer._version();
  }
  return writes;
}

/// 0 without gradients. It changes if one is replaced or written to.
uint64_t fingerprint_gradients(ParameterTable& parameters) {
  uint64_t sum = 0;
  for (const Parameter& parameter : parameters) {
    const at::Tensor& gradient = parameter.grad();
    if (gradient.defined()) sum += reinterpret_cast<uintptr_t>(gradient.unsafeGetTensorImpl()) + gradient._version();
  }
  return sum;
}

bool has_finite_weights(ParameterTable& parameters) {
  return std::ranges::all_of(parameters, [](const Parameter& parameter) {
    return !parameter.value.requires_grad() || parameter.weight().isfinite().all().item<bool>();
  });
}

/// Runs a step of the way out, whose own failure must not hide the first.
void try_to(const char* what, const std::function<void()>& step) {
  try {
    step();
  } catch (...) {
    log_warning("Could not ", what, ": ", message_of(std::current_exception()));
  }
}

}  // namespace

int64_t Runner::Impl::count_writes() {
  int64_t writes = -writes_in_validation;
  for (const Parameter& parameter : parameters)
    writes += parameter.value._version() + (parameter.master.defined() ? parameter.master._version() : 0);
  return writes;
}

void Runner::Impl::mark_safe_point() {
  if (checkpoint_dir.empty()) return;
  safe_point = {.progress = progress,
                .random_state = save_random_state(device),
                .writes = count_writes() + count_buffer_writes(parameters),
                .gradients = fingerprint_gradients(parameters)};
}

void Runner::Impl::fail_with(const std::exception_ptr& cause) {
  if (error) return;
  error = world->report_failure(cause);
  log_to_files(LogLevel::error, message_of(error));
}

bool Runner::Impl::goes_on_after(Event event, const std::string& id, const std::exception_ptr& cause) {
  if (error && event == Event::before_save_checkpoint) {
    inexact.push_back(message_of(cause));
    return true;
  }
  const bool follows_update = is_updated && (event == Event::after_train_iter || event == Event::after_optimizer_step);
  if (!follows_update && event != Event::after_train_epoch && event != Event::after_val_epoch) return false;
  if (error) log_to_files(LogLevel::warning, message_of(cause));
  fail_with(cause);
  missed_events.push_back(concat(id, " did not finish ", name_of(event)));
  return true;
}

void Runner::Impl::go_back_to(const SafePoint& point) {
  is_in_train_iter = false;
  if (is_at_safe_point) return;
  requested_checkpoints.clear();
  progress = point.progress;
  restore_random_state(point.random_state, device);
  if (count_writes() + count_buffer_writes(parameters) != point.writes)
    inexact.emplace_back("some weights or buffers had already changed in the step that failed");
  if (fingerprint_gradients(parameters) == point.gradients) return;
  for (Parameter& parameter : parameters) parameter.clear_grad();
  if (point.gradients != 0) inexact.emplace_back("the gradients accumulated since the last update are lost");
}

void Runner::Impl::save_after_failure() {
  if (safe_point) go_back_to(*safe_point);
  bool is_sound = false;
  try_to("read the weights", [&] { is_sound = safe_point && has_finite_weights(parameters); });
  const auto numbers = [](auto... each) { return std::vector{static_cast<double>(each)...}; };
  const std::vector<double> place = numbers(is_sound, progress.iter, progress.epoch, progress.is_in_epoch,
                                            progress.phase, progress.phase_steps, writer.submitted());
  std::vector<double> report =
      numbers(runner.has_unsaved_progress() || !requested_checkpoints.empty(), inexact.empty());
  report.insert(report.end(), place.begin(), place.end());

  const std::vector<std::vector<double>> reports = world->meet_after_failure(report);
  const bool is_joint = !reports.empty() && std::ranges::all_of(reports, [&](const std::vector<double>& other) {
    return std::ranges::equal(other | std::views::drop(2), place);
  });
  const bool is_the_writer = world->rank() == (reports.empty() ? world->surviving_rank() : 0);
  if (is_the_writer && world->rank() != 0) set_log_level(LogLevel::warning);
  try_to("finish the last checkpoint", [&] { writer.wait(); });

  std::filesystem::path saved;
  const bool is_wanted = (is_joint ? reports.front() : report).front() != 0;
  if (is_wanted && is_sound && (is_joint || (is_the_writer && !is_sharded()))) {
    if (!is_joint) inexact.push_back(concat("it has the state of rank ", world->rank(), " alone"));
    if (inexact.empty() && std::ranges::any_of(reports, [](const auto& other) { return other[1] == 0; }))
      inexact.emplace_back("another rank could not undo the step that failed");
    const World alone;
    CheckpointWriter lone_writer(alone);
    CheckpointWriter& chosen = is_joint ? writer : lone_writer;
    try_to("save the run", [&] {
      runner.request_checkpoint({.is_unscheduled = true});
      save_requested(chosen, is_joint ? *world : alone);
      chosen.wait();
      saved = checkpoint_dir / (runner.checkpoint_name() + ".pth");
    });
  } else if (is_wanted && is_the_writer && safe_point) {
    log_warning("The run is not saved, as ",
                is_sound ? "some ranks' shards are lost or of another step" : "its weights are not finite");
  }
  if (is_the_writer) say_how_to_resume(saved);
}

void Runner::Impl::say_how_to_resume(const std::filesystem::path& saved) const {
  std::filesystem::path exact = writer.latest();
  if (exact.empty() && resumed && resumed->own.get("inexact").is_null()) exact = resumed->file;
  if (!saved.empty() && !inexact.empty()) {
    log_warning("Saved ", saved.string(), " after ", progress.iter, " iterations. It is not exact, as ",
                join(inexact, "; "), ". To continue from it, add --resume-from ", saved.string());
  }
  if (exact.empty()) return;
  log_warning(exact == saved ? concat("Saved the run after ", progress.iter, " iterations. ") : "",
              "To continue exactly once the cause is mended, add --resume-from ", exact.string());
}

}  // namespace hookline
