#include <hookline/recipe/resolved_config.h>

#include <ATen/Parallel.h>

#include <hookline/core/json.h>
#include <hookline/formats/atomic_file.h>
#include <hookline/formats/byte_reader.h>
#include <hookline/runner/rank_values.h>

namespace hookline {
namespace {

namespace fs = std::filesystem;

/// Marks the file as a run's, and holds what decides the result and is no option.
constexpr const char* kWrittenBy = "written_by_hookline";

/// Null if there is no such file, or it is no config.
Value read_if_there(const fs::path& file) {
  try {
    return parse_json(read_bytes(file, uint64_t{64} << 20U));
  } catch (const Error&) {
    return nullptr;
  }
}

void set_option(Dict& config, const char* section, const char* key, const Value& value) {
  Dict options = Value(config).get(section).is(Value::Kind::dict) ? config.at(section).dict() : Dict();
  options.set(key, value);
  config.set(section, options);
}

}  // namespace

Value resolve_config(const Config& config, const RecipeSpec& spec, const TranslationOptions& options, uint64_t seed) {
  Dict resolved = config.peek().dict();
  resolved.erase(kWrittenBy);
  std::vector<std::string> plugins = options.registries->context.plugins;
  std::ranges::copy(options.registries->context.modules, std::back_inserter(plugins));
  if (!plugins.empty()) resolved.set("custom_imports", Dict{{"imports", List(plugins.begin(), plugins.end())}});
  resolved.set("seed", seed);
  if (!options.evaluates) resolved.set("no_validate", true);
  const auto hook = std::ranges::find(spec.hooks, "OptimizerHook", &HookSpec::id);
  if (!options.mixed_precision || hook == spec.hooks.end()) return resolved;
  const bool is_mmengine = spec.dialect == "mmengine";
  const char* section = is_mmengine ? "optim_wrapper" : "optimizer_config";
  if (!is_mmengine && config.has("fp16")) return resolved;
  if (hook->hook.has("mixed_precision")) {
    set_option(resolved, section, "mixed_precision", true);
  } else {
    set_option(resolved, section, "type", is_mmengine ? "AmpOptimWrapper" : hook->hook.peek().at("type"));
  }
  return resolved;
}

/// The work folder may be where the user keeps the config itself, or another JSON file of that name.
fs::path ResolvedConfigHook::choose_file(const fs::path& folder) const {
  const auto is_the_users = [&](const fs::path& file) {
    std::error_code ignored;
    const auto is_it = [&](const fs::path& source) { return fs::equivalent(source, file, ignored); };
    return std::ranges::any_of(source_.source_files(), is_it) ||
           (fs::exists(file, ignored) && read_if_there(file).get(kWrittenBy).is_null());
  };
  fs::path file = folder / ((source_.file().empty() ? "config" : source_.file().stem().string()) + ".json");
  while (is_the_users(file)) file.replace_extension(".resolved.json");
  return file;
}

void ResolvedConfigHook::before_run(Runner& runner) {
  if (runner.rank() != 0) return;
  const Dict writer{{"version", HOOKLINE_VERSION}, {"ranks", runner.world_size()}, {"threads", at::get_num_threads()}};
  if (const Value earlier = source_.peek().get(kWrittenBy); !earlier.is_null() && earlier != Value(writer)) {
    source_.locate(kWrittenBy)
        .warn("this run differs from the one that wrote the config, so its results will too: ",
              join(differences(earlier, writer), "; "), "; see --nproc and OMP_NUM_THREADS");
  }
  Dict config = runner.repeatable_config().dict();
  config.set(kWrittenBy, writer);
  const fs::path file = choose_file(runner.work_dir());
  log_info("The config that repeats this run is ", file.string());
  if (read_if_there(file) == Value(config)) return;
  runner.claim_file(file);
  AtomicFile output(file);
  output.write(to_json(config, /*indented=*/true) + "\n");
  output.commit();
}

}  // namespace hookline
