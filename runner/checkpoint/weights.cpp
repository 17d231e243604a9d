// Starting from weights that were trained elsewhere.

#include <algorithm>
#include <regex>

#include <hookline/core/json.h>
#include <hookline/core/position_embedding.h>
#include <hookline/formats/download.h>
#include <hookline/runner/checkpoint/weight_names.h>
#include <hookline/runner/runner_impl.h>

namespace hookline {
namespace {

Checkpoint read_weights(const std::string& source) {
  const std::filesystem::path file = local_file(source);
  try {
    return Checkpoint::read(file);
  } catch (const Error& error) {
    if (!is_url(source)) throw;
    throw Error(concat(error.what(), " (this is a download; delete it to fetch it again)"));
  }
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

std::vector<Grid> saved_image_sizes(const Checkpoint& checkpoint) {
  constexpr size_t kLongestSetting = 200;
  const std::regex setting(R"(^img_size['"]?\s*[=:]\s*[(\[]?\s*(\d{1,5})(?:\s*,\s*(\d{1,5}))?)");
  const std::string text = saved_config_text(checkpoint);
  std::vector<Grid> sizes;
  for (size_t at = 0; (at = text.find("img_size", at)) != std::string::npos; ++at) {
    const std::string piece = text.substr(at, kLongestSetting);
    if (std::smatch sides; std::regex_search(piece, sides, setting))
      sizes.push_back({std::stoi(sides[1]), std::stoi(sides[sides[2].matched ? 2 : 1])});
  }
  return sizes;
}

/// Weights from the checkpoint, under the model's names and in its shapes as far as it can adapt them.
Dict fitted_to(const Model& model, const Dict& weights, const Checkpoint& checkpoint) {
  Dict fitted = under_names_of(model, weights);
  for (const auto& item : model.named_modules("", /*include_self=*/false)) {
    if (const auto* module = dynamic_cast<const HasPositionEmbedding*>(item.value().get()))
      module->resize_positions(fitted, item.key() + ".", saved_image_sizes(checkpoint));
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

/// An EMA hook may keep its second set of weights among the model's.
WeightMismatch Runner::Impl::compare_weights(const Dict& state_dict) const {
  WeightMismatch mismatch = parameters.compare(state_dict);
  std::erase_if(mismatch.unexpected,
                [](const std::string& name) { return name.starts_with("ema_") && !contains(name, "."); });
  return mismatch;
}

void Runner::Impl::load_part(const PretrainedWeights& wanted) {
  if (wanted.checkpoint.empty()) throw ConfigError("is empty; name a file or a URL, or remove the init_cfg");
  const Checkpoint loaded = read_weights(wanted.checkpoint);
  const Dict& found = loaded.state_dict;
  const Dict weights = fitted_to(*model, select_part(found, wanted), loaded);
  WeightMismatch mismatch = compare_weights(weights);
  std::erase_if(mismatch.missing, [&](const std::string& name) { return !name.starts_with(wanted.part); });
  if (mismatch.matched == 0) {
    throw Error(concat("no weight in the file fits; correct the prefix, or name another file (it has ",
                       join(found.keys(), ", ", 3), "; ", mismatch.describe(), ")"));
  }
  if (!mismatch.empty()) log_warning(wanted.place, ": ", mismatch.describe());
  parameters.load(weights);
  log_info("Loaded ", mismatch.matched, " pretrained tensors into ", wanted.part, "*");
}

void Runner::Impl::load_pretrained(const Dict& coming) {
  if (!awaits_pretrained) return;
  const WeightMismatch left = compare_weights(coming);
  for (const PretrainedWeights& wanted : model->pretrained()) {
    const auto is_its = [&](const std::string& name) { return name.starts_with(wanted.part); };
    if (std::ranges::none_of(left.missing, is_its) && std::ranges::none_of(left.misshapen, is_its)) continue;
    try {
      load_part(wanted);
    } catch (...) {
      rethrow_with_context(wanted.place);
    }
  }
  awaits_pretrained = false;
}

void Runner::load_pretrained() { impl_->load_pretrained({}); }

Dict Runner::load_weights(const std::filesystem::path& file, MissingWeights missing) {
  Checkpoint loaded = read_weights(file);
  loaded.state_dict = fitted_to(model(), loaded.state_dict, loaded);
  const WeightMismatch mismatch = impl_->compare_weights(loaded.state_dict);
  const bool is_whole = mismatch.missing.empty() && mismatch.misshapen.empty();
  if (mismatch.matched == 0 || (missing == MissingWeights::refuse && !is_whole)) {
    throw Error(concat(file.string(), mismatch.matched == 0 ? ": no weight in it fits" : ": it lacks some weights of",
                       " this model; name a file saved from the same model (", mismatch.describe(), ")"));
  }
  impl_->load_pretrained(loaded.state_dict);
  if (!mismatch.empty()) log_warning(file.string(), ": ", mismatch.describe());
  parameters().load(loaded.state_dict);
  impl_->sources.push_back(file);
  log_info("Loaded ", mismatch.matched, " tensors from ", file.string());
  return loaded.meta;
}

}  // namespace hookline
