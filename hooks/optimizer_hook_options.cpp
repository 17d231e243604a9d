// OptimizerHook: its options, and how they match a model.

#include <cmath>
#include <set>

#include <hookline/hooks/gradient_accumulation.h>
#include <hookline/hooks/mixed_precision.h>
#include <hookline/hooks/optimizer_hook.h>
#include <hookline/optim/norm_statistics.h>

namespace hookline {
namespace {

/// A number that may be infinite, which JSON users write as "inf".
double read_extended(const Config& config, const char* key, const Value& given) {
  const std::string word = given.is(Value::Kind::text) ? to_lower(given.text()) : "";
  if (word == "inf" || word == "infinity") return INFINITY;
  if (word == "-inf" || word == "-infinity") return -INFINITY;
  config.require(given.is_number() && !std::isnan(given.real()), key, "must be a number or \"inf\"");
  return given.is_number() ? given.real() : 1;
}

std::optional<GradClip> read_clip(const Config& config) {
  const Config clip = config.section("grad_clip");
  if (!config.has("grad_clip") && !config.is_probe()) return std::nullopt;
  if (clip.get("error_if_nonfinite", false)) {
    clip.locate("error_if_nonfinite").note("such an update is skipped; max_skipped_updates ends the run");
  }
  if (clip.get_optional<bool>("foreach")) clip.locate("foreach").warn("has no effect; clipping is part of our update");
  if (clip.choice("type", {"norm", "value"}) == "value") {
    const auto limit = clip.get<double>("clip_value");
    clip.require(limit > 0, "clip_value", "must be above 0");
    return GradClip{.max_norm = limit, .is_by_value = true};
  }
  const double norm_type = read_extended(clip, "norm_type", clip.get<Value>("norm_type", 2));
  const double max_norm = read_extended(clip, "max_norm", clip.get<Value>("max_norm"));
  clip.require(max_norm > 0, "max_norm", "must be above 0; set grad_clip to null for no clipping");
  return GradClip{max_norm, norm_type};
}

/// The indices of the parameters whose names contain the key.
std::vector<size_t> indices_matching(ParameterTable& parameters, const std::string& key, const Location& place) {
  std::vector<size_t> indices;
  std::vector<std::string> names;
  for (const Parameter& parameter : parameters) {
    if (contains(parameter.name, key)) indices.push_back(parameter.index);
    names.push_back(parameter.name);
  }
  if (!indices.empty()) return indices;
  place.fail(in_quotes(key), " matches no parameter; use a piece of a name such as ", join(names, ", ", 10));
}

/// `name` wins over the name that the flag was released under, which is why the dialects give defaults for the latter.
bool read_renamed_flag(const Config& config, const char* name, const char* released_name) {
  const std::optional<bool> flag = config.get_optional<bool>(name);
  return flag.value_or(config.get(released_name, false));
}

}  // namespace

OptimizerHook::OptimizerHook(const Config& config)
    : config_(config),
      accumulation_{config.get<int64_t>("update_interval", 1),
                    read_renamed_flag(config, "flush_last_accumulation", "flush_last_window")},
      clip_(read_clip(config)),
      ignore_keys_(config.get<std::vector<std::string>>("ignore_key", {})),
      ignore_epochs_(config.get<std::vector<int64_t>>("ignore_key_epoch", {})),
      multiply_keys_(config.get<std::vector<std::string>>("multiply_key", {})),
      multiply_rates_(config.get<std::vector<double>>("multiply_rate", {})),
      multiplies_each_micro_batch_(read_renamed_flag(config, "multiply_each_micro_batch", "multiply_each_micro_step")),
      max_skipped_updates_(config.get<int64_t>("max_skipped_updates", 100)),
      reports_unused_parameters_(config.get("detect_anomalous_params", false)),
      accumulated_(std::make_unique<GradientAccumulation>()) {
  config.require(accumulation_.steps >= 1, "update_interval", "must be at least 1");
  config.require(max_skipped_updates_ >= 1, "max_skipped_updates", "must be at least 1");
  config.require(ignore_epochs_.size() == ignore_keys_.size(), "ignore_key_epoch",
                 concat("needs one epoch for each of ignore_key's ", ignore_keys_.size(), " keys"));
  config.require(multiply_rates_.size() == multiply_keys_.size(), "multiply_rate",
                 concat("needs one rate for each of multiply_key's ", multiply_keys_.size(), " keys"));
  if (!multiply_keys_.empty() && accumulation_.steps > 1 && !multiplies_each_micro_batch_) {
    config.locate("multiply_key")
        .note("acts once in each update; multiply_each_micro_batch gives upstream's compounding");
  }
  const Config losses = config.section("losses");
  for (const std::string& name : losses.keys()) losses_of_.set(name, losses.get<std::string>(name));
  if (const double size = config.get("bucket_size_mb", -1.0); size > 0) bucket_mb_ = size;
  if (!config.get("coalesce", true)) bucket_mb_ = 0;
  if (config.get("mixed_precision", false)) mixed_ = std::make_unique<MixedPrecision>(config);
}

OptimizerHook::~OptimizerHook() = default;

void OptimizerHook::on_register(Runner& runner) {
  if (runner.config().is_null()) runner.add_to_setup("OptimizerHook", config_.peek());
  parameters_ = &runner.parameters();
  statistics_ = std::make_unique<NormStatistics>(runner.parameters());
  config_.require(losses_of_.empty() || !runner.has_micro_batches(), "losses",
                  "needs a backward pass for each, and micro_batch makes one; remove one of the two");
  match_keys();
  if (bucket_mb_ && !runner.strategy().set_bucket_size(*bucket_mb_)) {
    constexpr const char* kNoBuckets = "has no effect without DDP";
    if (config_.get("bucket_size_mb", -1.0) > 0) config_.locate("bucket_size_mb").warn(kNoBuckets);
    if (!config_.get("coalesce", true)) config_.locate("coalesce").warn(kNoBuckets);
  }
  if (!runner.optimizers().empty()) adopt_optimizers(runner);
  runner.set_accumulation(accumulation_);
  if (mixed_) runner.set_precision(mixed_->precision());
}

void OptimizerHook::adopt_optimizers(Runner& runner) {
  if (runner.optimizers().empty()) throw Error("there is no optimizer; call add_optimizer");
  for (const std::string& name : losses_of_.keys()) {
    config_.section("losses").require(runner.optimizers().contains(name), name,
                                      "no optimizer has this name; " + suggest(name, runner.optimizers().keys()));
  }
  optimizers_.clear();
  std::set<const Parameter*> seen;
  for (const auto& [name, optimizer] : runner.optimizers()) {
    config_.require(losses_of_.empty() || losses_of_.contains(name), "losses", "needs an entry for " + in_quotes(name));
    optimizers_.push_back(optimizer.get());
    for (const ParamGroup& group : optimizer->groups()) {
      for (const ParamState& state : group.members) {
        if (seen.insert(state.parameter).second) continue;
        throw ConfigError(state.parameter->name + " would be updated twice; give it to one group of one optimizer");
      }
    }
  }
  if (multiply_keys_.empty()) return;
  // Optimizers that divide by the gradient's own size are the ones with a rate for its second moment.
  for (const auto& [name, optimizer] : runner.optimizers()) {
    if (!optimizer->defaults().contains("betas") && !optimizer->defaults().contains("alpha")) continue;
    config_.locate("multiply_key")
        .warn(
            "scales gradients, which Adam and its kin cancel; use lr_mult in the "
            "optimizer's paramwise options to change a learning rate");
  }
}

std::string OptimizerHook::describe_keys() const {
  std::string text;
  for (const auto& [option, keys] : {std::pair{"ignore_key", &ignore_keys_}, {"multiply_key", &multiply_keys_}}) {
    for (const std::string& key : *keys) {
      std::vector<std::string> names;
      for (const size_t index : indices_matching(*parameters_, key, config_.locate(option)))
        names.push_back((parameters_->begin() + static_cast<int64_t>(index))->name);
      text += concat(option, ' ', in_quotes(key), " matches: ", join(names), '\n');
    }
  }
  return text;
}

void OptimizerHook::match_keys() {
  first_epochs_.assign(parameters_->size(), 0);
  for (size_t i = 0; i < ignore_keys_.size(); ++i) {
    for (const size_t index : indices_matching(*parameters_, ignore_keys_[i], config_.locate("ignore_key"))) {
      first_epochs_[index] = std::max(first_epochs_[index], ignore_epochs_[i]);
    }
  }
  if (multiply_keys_.empty()) return;
  multipliers_.assign(parameters_->size(), 1);
  for (size_t i = 0; i < multiply_keys_.size(); ++i) {
    for (const size_t index : indices_matching(*parameters_, multiply_keys_[i], config_.locate("multiply_key"))) {
      multipliers_[index] *= multiply_rates_[i];
    }
  }
}

}  // namespace hookline
