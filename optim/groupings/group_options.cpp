#include <hookline/optim/groupings/group_options.h>

#include <algorithm>

namespace hookline {
namespace {

double read_amount(const Config& config, const std::string& key) {
  const auto amount = config.get<double>(key);
  config.require(amount >= 0, key, "must not be negative");
  return amount;
}

Value read_like(const Value& model, const Config& config, const std::string& key) {
  if (model.is_number()) return read_amount(config, key);
  if (model.is(Value::Kind::boolean)) return config.get<bool>(key);
  if (key != "betas") return config.get<Value>(key);
  const auto betas = config.get<std::vector<double>>(key);
  config.require(betas.size() == 2 && std::ranges::min(betas) >= 0 && std::ranges::max(betas) < 1, key,
                 "must be two numbers, each at least 0 and below 1");
  return {List(betas.begin(), betas.end()), Value::Form::tuple};
}

}  // namespace

GroupOptions::GroupOptions(Config config) : config_(std::move(config)) {
  // Which keys are known depends on the optimizer, so `apply` judges them.
  for (const std::string& key : config_.keys()) config_.get<Value>(key);
}

void GroupOptions::apply(const Dict& defaults, Dict& options) const {
  constexpr std::string_view kMult = "_mult";
  for (const std::string& key : config_.keys()) {
    const bool is_factor = key.ends_with(kMult);
    std::string option = is_factor ? key.substr(0, key.size() - kMult.size()) : key;
    if (is_factor && option == "decay") option = "weight_decay";
    const Value* base = defaults.find(option);
    if (base == nullptr || (is_factor && !base->is_number())) {
      std::vector<std::string> known = defaults.keys();
      known.insert(known.end(), {"lr_mult", "decay_mult", "weight_decay_mult"});
      config_.locate(key).fail("the optimizer has no such option; ", suggest(key, known));
    }
    options.set(option, is_factor ? base->real() * read_amount(config_, key) : read_like(*base, config_, key));
  }
}

void GroupOptions::check(const Dict& defaults) const {
  Dict unused;
  apply(defaults, unused);
}

}  // namespace hookline
