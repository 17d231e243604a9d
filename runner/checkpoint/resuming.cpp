// Continuing from a checkpoint.

#include <charconv>

#include <hookline/core/random.h>
#include <hookline/core/scope_exit.h>
#include <hookline/runner/checkpoint/ancestry.h>
#include <hookline/runner/rank_values.h>
#include <hookline/runner/runner_impl.h>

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
          .own = without_keys(own, {"hooks", "gradients", "random", "ranks"}),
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

/// The newest checkpoint in a folder that can be read, and is exact if any is. Throws if there are only damaged ones.
std::optional<std::pair<Checkpoint, fs::path>> read_newest(const fs::path& folder) {
  std::vector<std::string> damaged;
  std::optional<std::pair<Checkpoint, fs::path>> newest;
  for (const fs::path& file : list_checkpoints(folder, damaged)) {
    try {
      Checkpoint read = Checkpoint::read(file);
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

/// What a rank had that rank 0 did not: fields by the id of their hook.
const Value& part_of_rank(const Value& own, int64_t rank) { return own.get("ranks").get(std::to_string(rank)); }

/// An open window's gradients on one of the ranks that saved.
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

void Progress::fit(int64_t length, bool by_epoch, size_t phases) {
  if (epoch_length == 0) {
    epoch = iter / length;
    inner_iter = iter % length;
    is_in_epoch = inner_iter > 0;
  } else if (epoch_length > 0 && epoch_length != length) {
    log_warning("An epoch had ", epoch_length, " batches and now has ", length,
                "; the run goes on at the same fraction of it");
    inner_iter = static_cast<int64_t>(static_cast<double>(inner_iter) / static_cast<double>(epoch_length) *
                                      static_cast<double>(length));
  }
  epoch_length = length;
  inner_iter = std::min(inner_iter, length);
  if (by_epoch) iter = epoch * length + inner_iter;
  if (!by_epoch && inner_iter == length) finish_epoch();
  if (std::cmp_greater_equal(phase, phases)) phase = phase_steps = 0;
}

void Runner::resume(const fs::path& file) { impl_->resume(Checkpoint::read(file), file); }

bool Runner::auto_resume() {
  if (checkpoint_dir().empty()) throw Error("there is no folder to resume from; give the runner a work_dir");
  auto newest = rank() == 0 ? read_newest(checkpoint_dir()) : std::nullopt;
  const std::string name = world().broadcast(newest ? newest->second.filename().string() : "");
  if (name.empty()) return false;
  const fs::path file = checkpoint_dir() / name;
  if (!fs::exists(file)) {
    throw Error(file.string() + ": only rank 0 can see it; keep the work folder on a file system that all ranks share");
  }
  impl_->resume(newest ? std::move(newest->first) : Checkpoint::read(file), file);
  return true;
}

void Runner::Impl::resume(Checkpoint loaded, const fs::path& file) {
  if (has_run) throw Error("resume before the run starts");
  awaits_pretrained = false;
  const Value own = loaded.other.contains("hookline") ? loaded.other.at("hookline") : Value();
  try {
    check_format(loaded, own);
    require_same(*world, Dict{{"saved_at", own.get("saved_at")}}, "checkpoint");
    if (const WeightMismatch mismatch = compare_weights(loaded.state_dict); !mismatch.empty()) {
      throw Error(concat("it belongs to another model (", mismatch.describe(), "); use --load-from to take what fits"));
    }

    Progress saved;
    const uint64_t given_seed = seed;
    if (own.is_null()) {
      saved = foreign_progress(loaded.meta, file, options.length.by_epoch);
    } else {
      State position(own.at("progress").dict());
      saved.serialize(position);
      position("seed", seed)("metrics", metrics);
    }
    if (std::min({saved.epoch, saved.iter, saved.inner_iter, saved.phase, saved.val_batches}) < 0) {
      throw Error("damaged: a counter is negative");
    }
    restore_optimizers(loaded, own);
    parameters.load(loaded.state_dict);
    progress = saved;
    if (!own.is_null()) restore_rank(own);
    hook_tensors.expect(unclaimed_states, own.get("hook_tensors"));
    for (const EventBus::NamedHook& hook : bus.hooks()) restore_hook(hook);
    resumed = remember(loaded, own, file);
    ancestry = ancestry_of(Dict{{"meta", loaded.meta}, {"hookline", own}});
    if (own.get("saved_at").is_number()) saved_at = own.at("saved_at").real();
    log_info("Resuming from ", file.string(), " after ", progress.iter, " iterations",
             seed == given_seed ? "" : concat(", with its seed, ", seed));
    report_how_it_ended(own);
  } catch (...) {
    rethrow_with_context(concat(file.string(), ": cannot resume"));
  }
  open_checkpoint = &loaded;
  const ScopeExit close([&] { open_checkpoint = nullptr; });
  bus.emit(Event::after_load_checkpoint);
}

void Runner::Impl::restore_optimizers(const Checkpoint& loaded, const Value& own) {
  for (const auto& [name, optimizer] : optimizers) {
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

void Runner::Impl::restore_rank(const Value& own) {
  const bool is_same_job = own.at("world_size") == Value(world->size()) && own.at("is_sharded") == Value(is_sharded());
  unclaimed_states = own.at("hooks").dict();
  resumed_random_state = own.at("random");
  restore_gradients(own, is_same_job);
  if (!is_same_job) {
    if (options.parallel.diff_seed && world->rank() != 0) {
      resumed_random_state = nullptr;
      at::manual_seed(Random(seed, progress.iter, world->rank())());
    }
    for (const std::string& id : unclaimed_states.keys()) {
      if (part_of_rank(own, 1).get(id).is_null()) continue;
      log_warning(id,
                  " had another state on each rank, and the ranks or their sharding have changed; all take rank 0's");
    }
    return;
  }
  const Value& part = part_of_rank(own, world->rank());
  for (auto& [id, state] : unclaimed_states) {
    if (part.get(id).is_null()) continue;
    Dict fields = state.dict();
    for (const auto& [name, field] : part.at(id).dict()) fields.set(name, field);
    state = fields;
  }
  const Value& of_runner = part.get(kRunnerId);
  if (!of_runner.get("random").is_null()) resumed_random_state = of_runner.at("random");
  if (!of_runner.get("buffers").is_null()) parameters.load(of_runner.at("buffers").dict());
}

void Runner::Impl::restore_gradients(const Value& own, bool is_same_job) {
  for (Parameter& row : parameters) row.clear_grad();
  if (is_same_job || own.get("ranks").is_null()) {
    for (const auto& [name, gradient] : gradients_of_rank(own, world->rank()))
      parameters.at(name).set_grad(gradient.tensor());
    return;
  }
  // DDP's ranks had not reduced theirs yet. Their mean is what any number of ranks would have come to.
  const int64_t ranks = own.at("world_size").integer();
  if (ranks > kMaxRanks) throw Error("damaged: it claims too many ranks");
  TensorMap means;
  for (int64_t rank = 0; rank < ranks; ++rank) {
    for (const auto& [name, gradient] : gradients_of_rank(own, rank)) {
      const at::Tensor share = upcast(gradient.tensor()) / ranks;
      means.set(name, means.contains(name) ? means.at(name) + share : share);
    }
  }
  for (const auto& [name, mean] : means) parameters.at(name).set_grad(mean);
}

void Runner::Impl::restore_hook(const EventBus::NamedHook& hook) {
  if (!unclaimed_states.contains(hook.id)) return;
  try {
    State state(unclaimed_states.at(hook.id).dict(), std::bind_front(&HookTensors::restore, &hook_tensors));
    hook.hook->serialize(state);
  } catch (...) {
    rethrow_with_context(hook.id + " failed to load its state");
  }
  unclaimed_states.erase(hook.id);
}

}  // namespace hookline
