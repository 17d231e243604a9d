#include <hookline/runner/checkpoint/recovery.h>

#include <ranges>

#include <hookline/optim/buffer_backup.h>
#include <hookline/runner/ranks.h>

namespace hookline {
namespace {

/// Not those to BatchNorm's statistics, which the optimizer hook undoes.
int64_t count_buffer_writes(const ParameterTable& parameters) {
  int64_t writes = parameters.reassignments() << 32U;  // A new tensor counts its versions from 0.
  for (const auto& [name, buffer] : parameters.buffers()) {
    if (!is_norm_statistic(name)) writes += buffer._version();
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

/// On the host, since the device may have no memory left.
bool has_finite_weights(ParameterTable& parameters) {
  return std::ranges::all_of(parameters, [](const Parameter& parameter) {
    return !parameter.value.requires_grad() || parameter.weight().detach().cpu().isfinite().all().item<bool>();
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

int64_t Recovery::count_writes() const {
  int64_t writes = -overlooked_writes_;
  for (const Parameter& parameter : model_.parameters())
    writes += parameter.value._version() + (parameter.master.defined() ? parameter.master._version() : 0);
  return writes;
}

void Recovery::mark_safe_point() {
  if (runner_.checkpoint_dir().empty()) return;
  safe_point_ = {.progress = state_.progress,
                 .random_state = model_.random_state().save(),
                 .writes = count_writes() + count_buffer_writes(model_.parameters()),
                 .gradients = fingerprint_gradients(model_.parameters())};
}

void Recovery::reach_safe_point() {
  is_at_safe_point_ = true;
  mark_safe_point();
  if (failure_.error) std::rethrow_exception(failure_.error);
  model_.strategy().release_parameters();
  saver_.writer().poll();
  share_requests(runner_, state_.stop_reason, saver_.requests());
  if (!saver_.requests().empty()) {
    runner_.run_deferred();
    saver_.save(saver_.writer(), failure_);
    mark_safe_point();
  }
  is_at_safe_point_ = false;
}

void Recovery::reach_last_safe_point() {
  reach_safe_point();
  is_at_safe_point_ = true;
  saver_.writer().wait();
  world_.barrier();  // No rank reports success before that.
}

void Recovery::emit_after_train_iter() {
  bus_.emit(Event::after_train_iter, Fallback::on, [this, writes = count_writes()](Hook* /*hook*/) {
    is_updated_ = is_updated_ || has_begun_backward_ || count_writes() != writes;
  });
  has_begun_backward_ = is_updated_ = false;
}

void Recovery::fail(const std::exception_ptr& cause, const std::optional<ResumedFrom>& resumed) {
  const bool had_aborted = world_.has_aborted_nccl();
  record_error(cause);
  try_to("learn how the last update went", [&] { runner_.run_deferred(); });
  if (!had_aborted && world_.has_aborted_nccl())
    failure_.inexact.emplace_back("NCCL was aborted while the last update waited for its gradients");
  bus_.emit(Event::on_exception);
  save_after_failure(resumed);
}

void Recovery::record_error(const std::exception_ptr& cause) {
  if (failure_.error) return;
  failure_.error = world_.report_failure(cause);
  log_to_files(LogLevel::error, message_of(failure_.error));
}

bool Recovery::goes_on_after(Event event, const std::string& id, const std::exception_ptr& cause) {
  if (failure_.error && event == Event::before_save_checkpoint) {
    failure_.inexact.push_back(message_of(cause));
    return true;
  }
  const bool follows_update = is_updated_ && (event == Event::after_train_iter || event == Event::after_optimizer_step);
  if (!follows_update && event != Event::after_train_epoch && event != Event::after_val_epoch) return false;
  if (failure_.error) log_to_files(LogLevel::warning, message_of(cause));
  record_error(cause);
  failure_.missed_events.push_back(concat(id, " did not finish ", name_of(event)));
  return true;
}

void Recovery::go_back_to(const SafePoint& point) {
  state_.is_in_train_iter = false;
  if (is_at_safe_point_) return;
  saver_.drop_requests();
  state_.progress = point.progress;
  model_.random_state().restore(point.random_state);
  if (count_writes() + count_buffer_writes(model_.parameters()) != point.writes)
    failure_.inexact.emplace_back("some weights or buffers had already changed in the step that failed");
  if (fingerprint_gradients(model_.parameters()) == point.gradients) return;
  for (Parameter& parameter : model_.parameters()) parameter.clear_grad();
  if (point.gradients != 0) failure_.inexact.emplace_back("the gradients accumulated since the last update are lost");
}

void Recovery::save_after_failure(const std::optional<ResumedFrom>& resumed) {
  if (safe_point_) go_back_to(*safe_point_);
  bool is_sound = false;
  try_to("read the weights", [&] { is_sound = safe_point_ && has_finite_weights(model_.parameters()); });
  const Progress& progress = state_.progress;
  const auto numbers = [](auto... each) { return std::vector{static_cast<double>(each)...}; };
  const std::vector<double> place = numbers(is_sound, progress.iter, progress.epoch, progress.is_in_epoch,
                                            progress.phase, progress.phase_steps, saver_.writer().submitted());
  std::vector<double> report =
      numbers(runner_.has_unsaved_progress() || !saver_.requests().empty(), failure_.inexact.empty());
  report.insert(report.end(), place.begin(), place.end());

  const std::vector<std::vector<double>> reports = world_.meet_after_failure(report);
  const bool is_joint = !reports.empty() && std::ranges::all_of(reports, [&](const std::vector<double>& other) {
    return std::ranges::equal(other | std::views::drop(2), place);
  });
  const bool is_the_writer = world_.rank() == (reports.empty() ? world_.surviving_rank() : 0);
  if (is_the_writer && world_.rank() != 0) set_log_level(LogLevel::warning);
  try_to("finish the last checkpoint", [&] { saver_.writer().wait(); });

  std::filesystem::path saved;
  const bool is_wanted = (is_joint ? reports.front() : report).front() != 0;
  if (is_wanted && is_sound && (is_joint || (is_the_writer && !model_.is_sharded()))) {
    if (!is_joint) failure_.inexact.push_back(concat("it has the state of rank ", world_.rank(), " alone"));
    if (!is_joint && world_.has_aborted_nccl())
      failure_.inexact.emplace_back(
          "NCCL was aborted, so its last update may be of gradients that were not fully reduced");
    if (failure_.inexact.empty() && std::ranges::any_of(reports, [](const auto& other) { return other[1] == 0; }))
      failure_.inexact.emplace_back("another rank could not undo the step that failed");
    const World alone;
    CheckpointWriter lone_writer(alone);
    CheckpointWriter& chosen = is_joint ? saver_.writer() : lone_writer;
    try_to("save the run", [&] {
      runner_.request_checkpoint({.is_unscheduled = true});
      saver_.save(chosen, failure_);
      chosen.wait();
      saved = runner_.checkpoint_dir() / (runner_.checkpoint_name() + ".pth");
    });
  } else if (is_wanted && is_the_writer && safe_point_) {
    log_warning("The run is not saved, as ", is_sound ? "some ranks' shards are lost or of another step"
                                                      : "its weights are not finite, or cannot be read");
  }
  if (is_the_writer) say_how_to_resume(saved, resumed);
}

void Recovery::say_how_to_resume(const std::filesystem::path& saved, const std::optional<ResumedFrom>& resumed) const {
  std::filesystem::path exact = saver_.writer().latest();
  if (exact.empty() && resumed && resumed->own.get("inexact").is_null()) exact = resumed->file;
  if (!saved.empty() && !failure_.inexact.empty()) {
    log_warning("Saved ", saved.string(), " after ", state_.progress.iter, " iterations. It is not exact, as ",
                join(failure_.inexact, "; "), ". To continue from it, add --resume-from ", saved.string());
  }
  if (exact.empty()) return;
  log_warning(exact == saved ? concat("Saved the run after ", state_.progress.iter, " iterations. ") : "",
              "To continue exactly once the cause is mended, add --resume-from ", exact.string());
}

}  // namespace hookline
