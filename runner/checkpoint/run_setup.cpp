#include <hookline/runner/checkpoint/run_setup.h>

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/Version.h>

#include <hookline/core/json.h>
#include <hookline/core/paths.h>
#include <hookline/runner/rank_values.h>

namespace hookline {
namespace {

/// They say where a run begins and writes, and a resume has its own.
std::vector<std::string> keys_of_a_start() {
  return {"resume_from", "auto_resume", "resume", "load_from", "work_dir", "seed"};
}

std::string describe_other_classes(const Value& before, const Value& now) {
  if (!before.is(Value::Kind::list) || !now.is(Value::Kind::list) || before.list() == now.list()) return "";
  const auto [was, is] = std::ranges::mismatch(before.list(), now.list());
  return concat("classes: label ", was - before.list().begin(), " was ",
                was == before.list().end() ? "no class" : to_json(*was), " and is now ",
                is == now.list().end() ? "no class" : to_json(*is), ", of ", before.list().size(), " classes and now ",
                now.list().size());
}

/// A file without a set-up shows only whether its run had a loss scaler.
Value with_known_setup(Dict setup, const ResumedFrom& resumed, bool is_mixed) {
  if (resumed.had_loss_scaler && !is_mixed) setup.set("precision", "mixed");
  if (!resumed.had_loss_scaler && !resumed.own.is_null()) setup.set("precision", "fp32");
  if (resumed.own.get("world_size").is_number()) setup.set("ranks", resumed.own.at("world_size"));
  return setup;
}

}  // namespace

void RunSetup::describe(PreparedModel& model, const EventBus& bus, int ranks) {
  setup_.set("precision", model.precision().describe(model.device()));
  setup_.set("device", c10::DeviceTypeName(model.device().type(), /*lower_case=*/true));
  setup_.set("threads", at::get_num_threads());
  setup_.set("ranks", ranks);
  setup_.set("instruction set", at::get_cpu_capability());
  setup_.set("hookline", HOOKLINE_VERSION);
  setup_.set("LibTorch", TORCH_VERSION);
  setup_.set("channels_last", model.is_channels_last());
  List frozen;
  for (const Parameter& parameter : model.parameters()) {
    if (!parameter.value.requires_grad()) frozen.emplace_back(parameter.name);
  }
  setup_.set("frozen parameters", frozen);
  if (!options_.config.is_null()) return;

  // What a config would have said.
  setup_.set("length", concat(options_.length.count, options_.length.by_epoch ? " epochs" : " iterations"));
  setup_.set("deterministic", at::globalContext().deterministicAlgorithms());
  setup_.set("strategy", model.strategy().describe());
  setup_.set("sync_bn", options_.parallel.sync_bn);
  setup_.set("diff_seed", options_.parallel.diff_seed);
  setup_.set("broadcast_buffers", options_.parallel.broadcast_buffers);
  if (const auto [size, is_auto] = options_.micro_batch; is_auto || size > 0)
    setup_.set("micro_batch", is_auto ? Value("auto") : Value(size));
  List hooks;
  for (const EventBus::NamedHook& hook : bus.hooks()) hooks.emplace_back(hook.id);
  setup_.set("hooks", hooks);
  for (const auto& [name, optimizer] : model.optimizers()) {
    const Optimizer& held = *optimizer;
    Dict described{{"type", class_name(typeid(held))}};
    for (size_t group = 0; group < held.groups().size() && group < held.configuration().list().size(); ++group)
      described.set(concat("group ", group), held.configuration(group));
    setup_.set(name.empty() ? "optimizer" : "optimizer " + name, described);
  }
}

bool RunSetup::report_differences(const ResumedFrom& from, bool is_mixed_precision) const {
  const Value& saved_config = from.own.get("config");
  std::vector<std::string> changes;
  if (!saved_config.is_null() && !options_.config.is_null())
    changes =
        differences(without_keys(saved_config, keys_of_a_start()), without_keys(options_.config, keys_of_a_start()));
  if (from.own.get("setup").is_null() && from.had_loss_scaler && is_mixed_precision) {
    // Such a file's config does not show what --fp16 did.
    std::erase_if(changes, [](const std::string& change) {
      return change.starts_with("optimizer_config.type: ") || change.starts_with("optim_wrapper.type: ") ||
             change.starts_with("optimizer_config: null -> {\"type\"");
    });
  }
  if (!changes.empty()) log_warning("The config differs from the checkpoint's:\n  ", join(changes, "\n  ", 50));

  const Value& saved = from.own.get("setup");
  std::vector<std::string> others =
      differences(saved.is_null() ? with_known_setup(setup_, from, is_mixed_precision) : saved, setup_);
  const std::string classes = describe_other_classes(from.classes, Value(meta_).get("CLASSES"));
  if (!classes.empty()) others.push_back(classes);
  if (!others.empty())
    log_warning("This run differs from the checkpoint's, so its results will too: ", join(others, "; ", 50));
  return !changes.empty() || !others.empty();
}

void RunSetup::settle_config(uint64_t seed, const std::optional<ResumedFrom>& resumed, bool is_same_run,
                             const PreviousFiles& previous_files) {
  repeatable_config_ = options_.config;
  if (!options_.config.is(Value::Kind::dict)) return;
  Dict config = options_.config.dict();
  if (resumed && is_same_run && resumed->own.get("config").is(Value::Kind::dict)) {
    // The whole run is repeated by starting as it first did.
    for (const std::string& key : keys_of_a_start()) {
      const Value* first = resumed->own.at("config").dict().find(key);
      if (key == "work_dir") continue;
      config.erase(key);
      if (first != nullptr) config.set(key, *first);
    }
  } else if (resumed) {
    config.set("resume_from", resumed->file.string());
  } else if (const Value& start = options_.config.get("load_from"); start.is(Value::Kind::text)) {
    config.set("load_from", previous_files.lasting_path(expand_user(start.text())).string());
  }
  config.set("seed", seed);
  repeatable_config_ = config;
}

}  // namespace hookline
