#include <hookline/runner/checkpoint/weight_loader.h>

#include <algorithm>

#include <hookline/core/json.h>
#include <hookline/core/log.h>
#include <hookline/core/weight_adapter.h>
#include <hookline/formats/download.h>
#include <hookline/formats/mapped_weights.h>
#include <hookline/formats/model_zoo.h>
#include <hookline/runner/checkpoint/previous_files.h>
#include <hookline/runner/checkpoint/weight_names.h>

namespace hookline {
namespace {

Checkpoint read_weights(const std::string& given, Tensors tensors) {
  const std::string source = url_of_named_weights(given);
  const std::filesystem::path file = local_file(source);
  try {
    return Checkpoint::read(file, tensors);
  } catch (const Error& error) {
    if (!is_url(source)) throw;
    throw Error(concat(error.what(), " (this is a download; delete it to fetch it again)"));
  }
}

/// A fine-tuning in its source's folder may write a checkpoint of the source's name.
void warn_if_name_was_reused(const std::filesystem::path& file, const Checkpoint& loaded) {
  const Value start = Value(loaded.other).get("hookline").get("config").get("load_from");
  if (!start.is(Value::Kind::text)) return;
  const std::filesystem::path first = start.text();
  if (first.filename() != file.filename() || !first.parent_path().filename().string().starts_with("previous_")) return;
  log_warning(file.string(),
              ": is the result of a run that started from a file of this name; to repeat that run, name ",
              first.string());
}

/// Our config is a value, and mmcv's, EasyCV's and mmengine's are text.
std::string saved_config_text(const Checkpoint& checkpoint) {
  if (const Value* own = checkpoint.other.find("hookline")) return to_json(own->get("config").get("model"));
  for (const char* key : {"config", "cfg"}) {
    const Value* saved = checkpoint.meta.find(key);
    if (saved != nullptr) return saved->is(Value::Kind::text) ? saved->text() : to_json(*saved);
  }
  return "";
}

/// Weights from the checkpoint, under the model's names and in its shapes as far as it can adapt them.
Dict fitted_to(const Model& model, const Dict& weights, const Checkpoint& checkpoint) {
  Dict fitted = under_names_of(model, weights);
  for (const auto& item : model.named_modules("", /*include_self=*/false)) {
    if (const auto* module = dynamic_cast<const WeightAdapter*>(item.value().get()))
      module->adapt_saved_weights(fitted, item.key() + ".", saved_config_text(checkpoint));
  }
  model.adapt_weights(fitted);
  return fitted;
}

/// The prefix may have wrappers that the file's names have lost, or lack some that they have.
Dict select_part(const Dict& found, const PretrainedWeights& wanted) {
  const bool is_literal =
      std::ranges::any_of(found, [&](const Dict::Item& item) { return item.first.starts_with(wanted.prefix); });
  const std::string prefix = is_literal ? wanted.prefix : without_wrappers(wanted.prefix);
  Dict weights;
  for (const auto& [saved_name, weight] : found) {
    const std::string name = is_literal ? saved_name : without_wrappers(saved_name);
    if (name.starts_with(prefix)) weights.set(wanted.part + name.substr(prefix.size()), weight);
  }
  return weights;
}

}  // namespace

WeightMismatch compare_weights(const ParameterTable& parameters, const Dict& state_dict) {
  WeightMismatch mismatch = parameters.compare(state_dict);
  std::erase_if(mismatch.unexpected,
                [](const std::string& name) { return name.starts_with("ema_") && !contains(name, "."); });
  return mismatch;
}

void WeightLoader::load_part(const PretrainedWeights& wanted) {
  if (wanted.checkpoint.empty()) throw ConfigError("is empty; name a file or a URL, or remove the init_cfg");
  const Checkpoint loaded = read_weights(find_moved(wanted.checkpoint), model_.how_to_read());
  const Dict& found = loaded.state_dict;
  const auto mapped = MappedWeights::of(found);
  const Dict weights = fitted_to(model_.module(), select_part(found, wanted), loaded);
  WeightMismatch mismatch = compare_weights(model_.parameters(), weights);
  std::erase_if(mismatch.missing, [&](const std::string& name) { return !name.starts_with(wanted.part); });
  if (mismatch.matched == 0) {
    throw Error(concat("no weight in the file fits; correct the prefix, or name another file (it has ",
                       join(found.keys(), ", ", 3), "; ", mismatch.describe(), ")"));
  }
  if (!mismatch.empty()) log_warning(wanted.place, ": ", mismatch.describe());
  model_.parameters().load(weights);
  if (mapped) mapped->require_intact();
  log_info("Loaded ", mismatch.matched, " pretrained tensors into ", wanted.part, "*");
}

void WeightLoader::load_pretrained(const Dict& coming) {
  if (!awaits_pretrained_) return;
  const WeightMismatch left = compare_weights(model_.parameters(), coming);
  for (const PretrainedWeights& wanted : model_.module().pretrained()) {
    const auto is_its = [&](const std::string& name) { return name.starts_with(wanted.part); };
    if (std::ranges::none_of(left.missing, is_its) && std::ranges::none_of(left.misshapen, is_its)) continue;
    try {
      load_part(wanted);
    } catch (...) {
      rethrow_with_context(wanted.place);
    }
  }
  awaits_pretrained_ = false;
}

std::vector<std::filesystem::path> WeightLoader::sources() const {
  std::vector<std::filesystem::path> files = loaded_;
  for (const PretrainedWeights& weights : model_.module().pretrained()) files.emplace_back(weights.checkpoint);
  return files;
}

Dict WeightLoader::load(const std::filesystem::path& file, MissingWeights missing) {
  const bool is_for_training = missing == MissingWeights::warn;  // Another run's scores would mislead.
  Checkpoint loaded = read_weights(is_for_training ? find_moved(file) : file, model_.how_to_read());
  const auto mapped = MappedWeights::of(loaded.state_dict);
  if (is_for_training) warn_if_name_was_reused(file, loaded);
  loaded.state_dict = fitted_to(model_.module(), loaded.state_dict, loaded);
  const WeightMismatch mismatch = compare_weights(model_.parameters(), loaded.state_dict);
  const bool is_whole = mismatch.missing.empty() && mismatch.misshapen.empty();
  if (mismatch.matched == 0 || (missing == MissingWeights::refuse && !is_whole)) {
    throw Error(concat(file.string(), mismatch.matched == 0 ? ": no weight in it fits" : ": it lacks some weights of",
                       " this model; name a file saved from the same model (", mismatch.describe(), ")"));
  }
  load_pretrained(loaded.state_dict);
  if (!mismatch.empty()) log_warning(file.string(), ": ", mismatch.describe());
  model_.parameters().load(loaded.state_dict);
  if (mapped) mapped->require_intact();
  loaded_.push_back(file);
  log_info("Loaded ", mismatch.matched, " tensors from ", file.string());
  return loaded.meta;
}

}  // namespace hookline
