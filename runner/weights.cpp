// Starting from weights that were trained elsewhere.

#include <algorithm>

#include <hookline/formats/download.h>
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
  const Dict found = read_weights(wanted.checkpoint).state_dict;
  Dict weights;
  for (const auto& [name, weight] : found) {
    if (name.starts_with(wanted.prefix)) weights.set(wanted.part + name.substr(wanted.prefix.size()), weight);
  }
  model->adapt_weights(weights);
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
  model().adapt_weights(loaded.state_dict);
  const WeightMismatch mismatch = impl_->compare_weights(loaded.state_dict);
  const bool is_whole = mismatch.missing.empty() && mismatch.misshapen.empty();
  if (mismatch.matched == 0 || (missing == MissingWeights::refuse && !is_whole)) {
    throw Error(concat(file.string(), mismatch.matched == 0 ? ": no weight in it fits" : ": it lacks some weights of",
                       " this model; name a file saved from the same model (", mismatch.describe(), ")"));
  }
  impl_->load_pretrained(loaded.state_dict);
  if (!mismatch.empty()) log_warning(file.string(), ": ", mismatch.describe());
  parameters().load(loaded.state_dict);
  log_info("Loaded ", mismatch.matched, " tensors from ", file.string());
  return loaded.meta;
}

}  // namespace hookline
