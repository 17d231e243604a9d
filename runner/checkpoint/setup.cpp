// What decides a run's result besides its state, and how a resumed run differs in that from the one that saved.

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/Version.h>

#include <hookline/core/json.h>
#include <hookline/core/paths.h>
#include <hookline/runner/rank_values.h>
#include <hookline/runner/runner_impl.h>

namespace hookline {
namespace {

/// They say where a run begins and writes, and a resume has its own.
const std::vector<std::string> kKeysOfAStart{"resume_from", "auto_resume", "resume", "load_from", "work_dir", "seed"};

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

void Runner::add_to_setup(const std::string& key, const Value& value) { impl_->setup.set(key, value); }
const Value& Runner::repeatable_config() const { return impl_->repeatable_config; }

void Runner::Impl::describe_setup() {
  setup.set("precision", precision.describe(device));
  setup.set("device", c10::DeviceTypeName(device.type(), /*lower_case=*/true));
  setup.set("threads", at::get_num_threads());
  setup.set("ranks", world->size());
  setup.set("instruction set", at::get_cpu_capability());
  setup.set("hookline", HOOKLINE_VERSION);
  setup.set("LibTorch", TORCH_VERSION);
  setup.set("channels_last", is_channels_last);
  List frozen;
  for (const Parameter& parameter : parameters) {
    if (!parameter.value.requires_grad()) frozen.emplace_back(parameter.name);
  }
  setup.set("frozen parameters", frozen);
  if (!options.config.is_null()) return;

  // What a config would have said.
  setup.set("length", concat(options.length.count, options.length.by_epoch ? " epochs" : " iterations"));
  setup.set("deterministic", at::globalContext().deterministicAlgorithms());
  setup.set("strategy", strategy->describe());
  setup.set("sync_bn", options.parallel.sync_bn);
  setup.set("diff_seed", options.parallel.diff_seed);
  setup.set("broadcast_buffers", options.parallel.broadcast_buffers);
  List hooks;
  for (const EventBus::NamedHook& hook : bus.hooks()) hooks.emplace_back(hook.id);
  setup.set("hooks", hooks);
  for (const auto& [name, optimizer] : optimizers) {
    const Optimizer& held = *optimizer;
    Dict described{{"type", class_name(typeid(held))}};
    for (size_t group = 0; group < held.groups().size() && group < held.configuration().list().size(); ++group)
      described.set(concat("group ", group), held.configuration(group));
    setup.set(name.empty() ? "optimizer" : "optimizer " + name, described);
  }
}

bool Runner::Impl::report_differences(const ResumedFrom& from) const {
  const Value& saved_config = from.own.get("config");
  std::vector<std::string> changes;
  if (!saved_config.is_null() && !options.config.is_null())
    changes = differences(without_keys(saved_config, kKeysOfAStart), without_keys(options.config, kKeysOfAStart));
  if (from.own.get("setup").is_null() && from.had_loss_scaler && precision.is_mixed()) {
    // Such a file's config does not show what --fp16 did.
    std::erase_if(changes, [](const std::string& change) {
      return change.starts_with("optimizer_config.type: ") || change.starts_with("optim_wrapper.type: ") ||
             change.starts_with("optimizer_config: null -> {\"type\"");
    });
  }
  if (!changes.empty()) log_warning("The config differs from the checkpoint's:\n  ", join(changes, "\n  ", 50));

  const Value& saved = from.own.get("setup");
  std::vector<std::string> others =
      differences(saved.is_null() ? with_known_setup(setup, from, precision.is_mixed()) : saved, setup);
  const std::string classes = describe_other_classes(from.classes, Value(meta).get("CLASSES"));
  if (!classes.empty()) others.push_back(classes);
  if (!others.empty())
    log_warning("This run differs from the checkpoint's, so its results will too: ", join(others, "; ", 50));
  return !changes.empty() || !others.empty();
}

void Runner::Impl::settle_config(bool is_same_run) {
  repeatable_config = options.config;
  if (!options.config.is(Value::Kind::dict)) return;
  Dict config = options.config.dict();
  if (resumed && is_same_run && resumed->own.get("config").is(Value::Kind::dict)) {
    // The whole run is repeated by starting as it first did.
    for (const std::string& key : kKeysOfAStart) {
      const Value* first = resumed->own.at("config").dict().find(key);
      if (key == "work_dir") continue;
      config.erase(key);
      if (first != nullptr) config.set(key, *first);
    }
  } else if (resumed) {
    config.set("resume_from", resumed->file.string());
  } else if (const Value& start = options.config.get("load_from"); start.is(Value::Kind::text)) {
    config.set("load_from", previous_files->lasting_path(expand_user(start.text())).string());
  }
  config.set("seed", seed);
  repeatable_config = config;
}

}  // namespace hookline
