#include <hookline/optim/option_reader.h>

#include <algorithm>

#include <hookline/core/log.h>

namespace hookline {

OptionReader& OptionReader::number(const char* key, std::optional<double> fallback, double most) {
  const double number = fallback ? config_.get(key, *fallback) : config_.get<double>(key);
  config_.require(number >= 0, key, "must not be negative");
  config_.require(number <= most, key, concat("is too large for fp32; keep it below ", most));
  options_.set(key, number);
  return *this;
}

OptionReader& OptionReader::flag(const char* key, bool fallback) {
  options_.set(key, config_.get(key, fallback));
  return *this;
}

OptionReader& OptionReader::betas() {
  const auto betas = config_.get<std::vector<double>>("betas", {0.9, 0.999});
  config_.require(betas.size() == 2 && std::ranges::all_of(betas, [](double beta) { return beta >= 0 && beta < 1; }),
                  "betas", "must be two numbers, each at least 0 and below 1");
  options_.set("betas", Value(List(betas.begin(), betas.end()), Value::Form::tuple));
  return *this;
}

OptionReader& OptionReader::range(const char* key, double low, double high) {
  const auto ends = config_.get<std::vector<double>>(key, {low, high});
  config_.require(ends.size() == 2 && ends[0] > 0 && ends[0] <= ends[1], key, "must be [low, high], both above 0");
  options_.set(key, Value(List(ends.begin(), ends.end()), Value::Form::tuple));
  return *this;
}

OptionReader& OptionReader::momentum() {
  number("momentum", 0).number("dampening", 0).flag("nesterov");
  config_.require(!options_.at("nesterov").boolean() ||
                      (options_.at("momentum").real() > 0 && options_.at("dampening").real() == 0),
                  "nesterov", "needs a momentum above 0 and no dampening");
  return *this;
}

OptionReader& OptionReader::implementation_flags() {
  config_.require(!config_.get("differentiable", false), "differentiable",
                  "differentiating through an update is not supported; remove this option");
  for (const char* key : {"foreach", "capturable"}) {
    if (config_.get_optional<bool>(key).value_or(false)) {
      config_.locate(key).warn("has no effect; it selects one of PyTorch's implementations, and ours is used");
    }
  }
  return *this;
}

}  // namespace hookline
