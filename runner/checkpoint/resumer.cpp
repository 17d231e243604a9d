#include <hookline/runner/checkpoint/resumer.h>

#include <charconv>

#include <ATen/TensorOperators.h>

#include <hookline/core/random.h>
#include <hookline/core/scope_exit.h>
#include <hookline/runner/checkpoint/ancestry.h>
#include <hookline/runner/checkpoint/weight_loader.h>
#include <hookline/runner/rank_values.h>

namespace hookline {
namespace {

namespace fs = std::filesystem;

/// The N of "...iter_N.pth". mmcv's `meta` counts one less in such a file and mmengine's does not, so the name decides.
std::optional<int64_t> iterations_in_name(const fs::path& file) {
  constexpr std::string_view kMark = "iter_";
  const std::string stem = fs::weakly_canonical(file).stem();
  const size_t mark = stem.rfind(kMark);
  int64_t done = 0;
  if (mark == std::string::npos) return std::nullopt;
  const bool is_number =
      std::from_chars(stem.data() + mark + kMark.size(), stem.data() + stem.size(), done).ec == std::errc();
  return is_number ? std::optional(done) : std::nullopt;
}

Progress foreign_progress(const Dict& meta, const fs::path& file, bool by_epoch) {
  const int64_t iter = meta.at("iter").integer();
  const std::optional<int64_t> named = iterations_in_name(file);
  if (named && (*named == iter || *named - 1 == iter)) return {.iter = *named};
  if (!by_epoch) return {.iter = iter};
  return {.epoch = meta.at("epoch").integer(), .iter = iter, .epoch_length = -1};
}

/// Without its tensors, and with a path that the next checkpoint does not turn elsewhere.
ResumedFrom remember(const Checkpoint& loaded, const Value& own, const fs::path& file) {
  const Value meta = loaded.meta;
  std::error_code ignored;
  return {.file = fs::is_symlink(file, ignored) ? fs::proximate(file) : file,
          .own = without_keys(own, {"hooks", "gradients", "random", "ranks", "extra_state"}),
          .classes = meta.get("CLASSES").is_null() ? meta.get("dataset_meta").get("classes") : meta.get("CLASSES"),
          .had_loss_scaler = !meta.get("fp16").is_null() || !loaded.optimizer.get("loss_scaler").is_null(),
          .is_exact = !own.is_null() && own.get("inexact").is_null() && !loaded.optimizer.is_null()};
}

void report_how_it_ended(const Value& own) {
  if (!own.get("inexact").is_null())
    log_warning("The checkpoint was saved after a failure, and this resume is not exact, as ",
                own.at("inexact").text());
  if (!own.get("missed_events").is_null()) {
    for (const Value& missed : own.at("missed_events").list())
      log_warning("The checkpoint was saved after a failure, in which ", missed.text());
  }
  if (!own.get("stop_reason").is_null()) log_warning("A hook had stopped this run: ", own.at("stop_reason").text());
}

std::optional<std::pair<Checkpoint, fs::path>> read_newest(const fs::path& folder, const Value& load_from,
                                                           Tensors tensors) {
  std::vector<std::string> damaged;
  std::optional<std::pair<Checkpoint, fs::path>> newest;
  for (const fs::path& file : list_checkpoints(folder, damaged)) {
    // The weights that this run starts from are left in place, and are no checkpoint of its own.
    const bool is_source = load_from.is(Value::Kind::text) && file.filename() == fs::path(load_from.text()).filename();
    if (is_source && is_kept_as_previous(file)) continue;
    try {
      Checkpoint read = Checkpoint::read(file, tensors);
      const bool is_exact = Value(read.other).get("hookline").get("inexact").is_null();
      if (is_exact && newest)
        log_warning("Skipping ", newest->second.string(), ", which is not exact; --resume-from takes it");
      if (is_exact || !newest) newest.emplace(std::move(read), file);
      if (is_exact) break;
    } catch (const Error& error) {
      damaged.emplace_back(error.what());
    }
  }
  for (const std::string& fault : damaged) log_warning("Skipping ", fault);
  if (newest || damaged.empty()) return newest;
  throw Error(concat(folder.string(), ": every checkpoint in it is damaged; move them away to start afresh"));
}

/// Work folders of one name share their folder in `out_dir`.
void warn_of_other_work_dir(const Checkpoint& loaded, const fs::path& file, const Runner& runner) {
  const Value theirs = Value(loaded.other).get("hookline").get("config").get("work_dir");
  std::error_code ignored;
  if (!theirs.is(Value::Kind::text) || theirs == runner.config().get("work_dir") ||
      fs::equivalent(theirs.text(), runner.work_dir(), ignored))
    return;
  log_warning(file.string(), ": was saved by a run in ", theirs.text(),
              "; if that is another experiment, give each its own out_dir, or work folders of different names");
}

/// What a rank had that rank 0 did not: fields by the id of their hook.
const Value& part_of_rank(const Value& own, int64_t rank) { return own.get("ranks").get(std::to_string(rank)); }

/// The accumulated gradients on one of the ranks that saved.
const Dict& gradients_of_rank(const Value& own, int64_t rank) {
  const Value& different = part_of_rank(own, rank).get(kRunnerId).get("gradients");
  return (different.is_null() ? own.at("gradients") : different).dict();
}

void check_format(const Checkpoint& loaded, const Value& own) {
  if (!loaded.meta.contains("iter")) throw Error("it holds only weights; use --load-from to start from them");
  if (!own.is_null() && own.at("format").integer() > kCheckpointFormat) {
    throw Error(concat("its format is version ", own.at("format").integer(), " and this hookline reads up to ",
                       kCheckpointFormat, "; upgrade hookline"));
  }
}

}  // namespace

std::optional<std::pair<Checkpoint, fs::path>> CheckpointResumer::find_newest(const fs::path& folder) const {
  if (folder.empty()) throw Error("there is no folder to resume from; give the runner a work_dir");
  auto newest =
      world_.rank() == 0 ? read_newest(folder, runner_.config().get("load_from"), model_.how_to_read()) : std::nullopt;
  const std::string name = world_.broadcast(newest ? newest->second.filename().string() : "");
  if (name.empty()) {
    const std::vector<fs::path> previous = previous_folders(folder);
    log_line(previous.empty() ? LogLevel::info : LogLevel::warning,
             concat(folder.string(), ": has no checkpoint to resume from, so this run starts afresh",
                    previous.empty() ? "" : "; an earlier run's are in " + previous.front().string()));
    return std::nullopt;
  }
  if (newest && folder != runner_.work_dir()) warn_of_other_work_dir(newest->first, newest->second, runner_);
  const fs::path file = folder / name;
  if (!fs::exists(file)) {
    throw Error(file.string() + ": only rank 0 can see it; keep the work folder on a file system that all ranks share");
  }
  return std::pair(newest ? std::move(newest->first) : Checkpoint::read(file, model_.how_to_read()), file);
}

void CheckpointResumer::finish() {
  for (const auto& [id, state] : std::exchange(unclaimed_states_, {}))
    log_warning("The checkpoint has a state for ", id, ", and this run has no such hook");
  hook_tensors_.forget();
  if (const auto mapped = std::exchange(mapped_, nullptr)) mapped->require_intact();
  model_.random_state().restore(random_state_);
}

void CheckpointResumer::resume(Checkpoint loaded, const fs::path& file) {
  const Value own = loaded.other.contains("hookline") ? loaded.other.at("hookline") : Value();
  try {
    check_format(loaded, own);
    require_same(world_, Dict{{"saved_at", own.get("saved_at")}}, "checkpoint");
    if (const Value& extra = own.get("extra_state"); !extra.is_null()) model_.module().set_extra_state(extra);
    if (const WeightMismatch mismatch = compare_weights(model_.parameters(), loaded.state_dict); !mismatch.empty()) {
      throw Error(concat("it belongs to another model (", mismatch.describe(), "); use --load-from to take what fits"));
    }

    Progress saved;
    const uint64_t given_seed = state_.seed;
    if (own.is_null()) {
      saved = foreign_progress(loaded.meta, file, runner_.is_epoch_based());
    } else {
      State position(own.at("progress").dict());
      saved.serialize(position);
      position("seed", state_.seed)("metrics", state_.metrics);
      state_.record.serialize(position);
    }
    if (std::min({saved.epoch, saved.iter, saved.inner_iter, saved.phase, saved.val_batches}) < 0) {
      throw Error("damaged: a counter is negative");
    }
    restore_optimizers(loaded, own);
    model_.parameters().load(loaded.state_dict);
    state_.progress = saved;
    if (!own.is_null()) restore_rank(own);
    hook_tensors_.expect(unclaimed_states_, own.get("hook_tensors"));
    for (const EventBus::NamedHook& hook : bus_.hooks()) restore_hook(hook);
    resumed_ = remember(loaded, own, file);
    saver_.continue_from(ancestry_of(Dict{{"meta", loaded.meta}, {"hookline", own}}),
                         own.get("saved_at").is_number() ? own.at("saved_at").real() : 0);
    log_info("Resuming from ", file.string(), " after ", state_.progress.iter, " iterations",
             state_.seed == given_seed ? "" : concat(", with its seed, ", state_.seed));
    report_how_it_ended(own);
  } catch (...) {
    rethrow_with_context(concat(file.string(), ": cannot resume"));
  }
  open_checkpoint_ = &loaded;
  const ScopeExit close([&] { open_checkpoint_ = nullptr; });
  bus_.emit(Event::after_load_checkpoint);
  mapped_ = MappedWeights::of(loaded.state_dict);
  if (mapped_) mapped_->require_intact();
}

void CheckpointResumer::restore_optimizers(const Checkpoint& loaded, const Value& own) {
  for (const auto& [name, optimizer] : model_.optimizers()) {
    const std::string title = name.empty() ? "the optimizer" : "the optimizer " + in_quotes(name);
    const Value& saved = name.empty() ? loaded.optimizer : loaded.optimizer.get(name);
    if (saved.is_null()) {
      log_warning("The checkpoint has no state for ", title, ", which starts afresh, so this resume is not exact");
      continue;
    }
    try {
      optimizer->load_state_dict(saved, own.get("optimizer_options").get(name));
    } catch (...) {
      rethrow_with_context("the saved state does not fit " + title);
    }
  }
}

void CheckpointResumer::restore_rank(const Value& own) {
  const bool is_same_job =
      own.at("world_size") == Value(world_.size()) && own.at("is_sharded") == Value(model_.is_sharded());
  unclaimed_states_ = own.at("hooks").dict();
  random_state_ = own.at("random");
  restore_gradients(own, is_same_job);
  if (!is_same_job) {
    if (model_.parallel().diff_seed && world_.rank() != 0) {
      random_state_ = nullptr;
      model_.random_state().seed(Random(state_.seed, state_.progress.iter, world_.rank())());
    }
    for (const std::string& id : unclaimed_states_.keys()) {
      if (part_of_rank(own, 1).get(id).is_null()) continue;
      log_warning(id,
                  " had another state on each rank, and the ranks or their sharding have changed; all take rank 0's");
    }
    return;
  }
  const Value& part = part_of_rank(own, world_.rank());
  for (auto& [id, state] : unclaimed_states_) {
    if (part.get(id).is_null()) continue;
    Dict fields = state.dict();
    for (const auto& [name, field] : part.at(id).dict()) fields.set(name, field);
    state = fields;
  }
  const Value& of_runner = part.get(kRunnerId);
  if (!of_runner.get("random").is_null()) random_state_ = of_runner.at("random");
  if (!of_runner.get("extra_state").is_null()) model_.module().set_extra_state(of_runner.at("extra_state"));
  if (!of_runner.get("buffers").is_null()) model_.parameters().load(of_runner.at("buffers").dict());
}

void CheckpointResumer::restore_gradients(const Value& own, bool is_same_job) {
  for (Parameter& parameter : model_.parameters()) parameter.clear_grad();
  if (is_same_job || own.get("ranks").is_null()) {
    for (const auto& [name, gradient] : gradients_of_rank(own, world_.rank()))
      model_.parameters().at(name).set_grad(gradient.tensor());
    return;
  }
  // DDP's ranks had not reduced theirs yet. Their mean is what any number of ranks would have come to.
  const int64_t ranks = own.at("world_size").integer();
  if (ranks > kMaxRanks) throw Error("damaged: it claims too many ranks");
  TensorMap means;
  for (int64_t rank = 0; rank < ranks; ++rank) {
    for (const auto& [name, gradient] : gradients_of_rank(own, rank)) {
      const at::Tensor term = upcast(gradient.tensor()) / ranks;
      means.set(name, means.contains(name) ? means.at(name) + term : term);
    }
  }
  for (const auto& [name, mean] : means) model_.parameters().at(name).set_grad(mean);
}

void CheckpointResumer::restore_hook(const EventBus::NamedHook& hook) {
  if (!unclaimed_states_.contains(hook.id)) return;
  try {
    State state(unclaimed_states_.at(hook.id).dict(), std::bind_front(&HookTensors::restore, &hook_tensors_));
    hook.hook->serialize(state);
  } catch (...) {
    rethrow_with_context(hook.id + " failed to load its state");
  }
  unclaimed_states_.erase(hook.id);
}

}  // namespace hookline
