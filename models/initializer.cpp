#include <hookline/models/initializer.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include <torch/nn/init.h>

#include <hookline/core/log.h>
#include <hookline/core/paths.h>
#include <hookline/formats/model_zoo.h>
#include <hookline/models/options.h>

namespace hookline {
namespace {

namespace nn = torch::nn;
using Fill = std::function<void(const at::Tensor&)>;
using InitRule = std::function<void(nn::Module&)>;

/// A layer's class in Python, and its base classes there.
std::vector<std::string> python_classes(const nn::Module& module) {
  const std::string& name = module.name();
  std::vector<std::string> classes{"Module"};
  for (const auto& [own, base] :
       std::initializer_list<std::pair<const char*, const char*>>{{"Linear", ""},
                                                                  {"LayerNorm", ""},
                                                                  {"GroupNorm", ""},
                                                                  {"Embedding", ""},
                                                                  {"InstanceNorm2d", "_InstanceNorm"},
                                                                  {"ConvTranspose2d", "_ConvNd"},
                                                                  {"Conv1d", "_ConvNd"},
                                                                  {"Conv2d", "_ConvNd"},
                                                                  {"Conv3d", "_ConvNd"},
                                                                  {"BatchNorm1d", "_BatchNorm"},
                                                                  {"BatchNorm2d", "_BatchNorm"},
                                                                  {"BatchNorm3d", "_BatchNorm"}}) {
    if (contains(name, concat("::", own, "Impl"))) classes.insert(classes.end(), {own, base});
  }
  if (contains(name, "SyncBatchNorm")) classes.emplace_back("SyncBatchNorm");
  return classes;
}

/// With this variance, normally or uniformly.
Fill read_scaled(const Config& config, std::function<double(double fan_in, double fan_out)> variance) {
  return [variance = std::move(variance), place = config.locate("layer"),
          is_normal = config.choice("distribution", {"normal", "uniform"}) == "normal"](const at::Tensor& weight) {
    if (weight.dim() < 2) {
      place.fail(
          "Kaiming and Xavier cannot draw the weight of a norm, which has one dimension; "
          "keep them to Conv2d and Linear, and give norms a Constant rule");
    }
    const auto [fan_in, fan_out] = nn::init::_calculate_fan_in_and_fan_out(weight);
    const double deviation = std::sqrt(variance(static_cast<double>(fan_in), static_cast<double>(fan_out)));
    const double bound = std::numbers::sqrt3 * deviation;
    is_normal ? weight.normal_(0, deviation) : weight.uniform_(-bound, bound);
  };
}

Fill read_kaiming(const Config& config) {
  const OrderedMap<double> squared_gains{{"relu", 2},    {"leaky_relu", 2 / (1 + std::pow(config.get("a", 0.0), 2))},
                                         {"linear", 1},  {"conv2d", 1},
                                         {"sigmoid", 1}, {"tanh", 25.0 / 9}};
  const double gain = squared_gains.at(config.choice("nonlinearity", squared_gains.keys()));
  const bool by_outputs = config.choice("mode", {"fan_out", "fan_in"}) == "fan_out";
  return read_scaled(config, [=](double fan_in, double fan_out) { return gain / (by_outputs ? fan_out : fan_in); });
}

Fill read_fill(const Config& config, const std::string& type) {
  if (type == "Kaiming") return read_kaiming(config);
  if (type == "Caffe2Xavier")
    return read_kaiming({{"a", 1}, {"mode", "fan_in"}, {"nonlinearity", "leaky_relu"}, {"distribution", "uniform"}});
  if (type == "Xavier") {
    return read_scaled(config, [gain = read_number(config, "gain", 1.0)](double fan_in, double fan_out) {
      return 2 * gain * gain / (fan_in + fan_out);
    });
  }
  if (type == "Constant")
    return [value = read_number(config, "val")](const at::Tensor& weight) { weight.fill_(value); };
  if (type == "Uniform") {
    const double low = read_number(config, "a", 0.0);
    const double high = read_number(config, "b", 1.0);
    config.require(low <= high, "a", "must not be above b");
    return [=](const at::Tensor& weight) { weight.uniform_(low, high); };
  }
  const double mean = read_number(config, "mean", 0.0);
  const double deviation = read_number(config, "std", 1.0);
  config.require(deviation > 0, "std", "must be above 0");
  if (type == "Normal") return [=](const at::Tensor& weight) { weight.normal_(mean, deviation); };
  const double low = read_number(config, "a", -2.0);
  const double high = read_number(config, "b", 2.0);
  config.require(low <= high, "a", "must not be above b");
  return [=](const at::Tensor& weight) { fill_truncated_normal(weight, deviation, mean, low, high); };
}

/// What a rule does to one layer.
InitRule read_layer_rule(const Config& config) {
  const std::string type = config.choice(
      "type", {"Constant", "Normal", "TruncNormal", "Uniform", "Xavier", "Kaiming", "Caffe2Xavier", "Pretrained"});
  config.require(config.has("type") && type != "Pretrained", "type", "must name a distribution");
  const std::optional<double> prior = config.get_optional<double>("bias_prob");
  config.require(!prior || (*prior > 0 && *prior < 1), "bias_prob", "must be between 0 and 1");
  const double plain_bias = read_number(config, "bias", 0.0);
  return
      [fill = read_fill(config, type), bias = prior ? std::log(*prior / (1 - *prior)) : plain_bias](nn::Module& layer) {
        for (const auto& parameter : layer.named_parameters(/*recurse=*/false)) {
          if (parameter.key() == "weight") fill(parameter.value().detach());
          if (parameter.key() == "bias") parameter.value().detach().fill_(bias);
        }
      };
}

void for_each_module(nn::Module& root, const InitRule& visit) {
  for (const std::shared_ptr<nn::Module>& child : root.children()) for_each_module(*child, visit);
  visit(root);
}

InitRule read_rule_for_kinds(const Config& config) {
  const std::vector<std::string> known{
      "Linear",      "Conv1d",         "Conv2d",        "Conv3d",          "_ConvNd",   "BatchNorm1d",
      "BatchNorm2d", "BatchNorm3d",    "_BatchNorm",    "SyncBatchNorm",   "LayerNorm", "GroupNorm",
      "Embedding",   "InstanceNorm2d", "_InstanceNorm", "ConvTranspose2d", "Module"};
  const auto kinds = config.get<std::vector<std::string>>("layer", {});
  for (const std::string& kind : kinds) {
    if (std::ranges::count(known, kind) == 0)
      config.locate("layer").warn("no layer is a ", in_quotes(kind), "; ", suggest(kind, known));
  }
  if (kinds.empty() && !config.has("override")) config.locate().warn("has no effect without a layer");
  return [kinds, rule = read_layer_rule(config)](nn::Module& root) {
    for_each_module(root, [&](nn::Module& layer) {
      const std::vector<std::string> classes = python_classes(layer);
      if (std::ranges::find_first_of(classes, kinds) != classes.end()) rule(layer);
    });
  };
}

/// For all layers of one child. Without a type of its own, it takes that of the rule around it.
InitRule read_rule_for_child(const Config& config, const Config& outer) {
  return [name = config.get<std::string>("name"), place = config.locate("name"),
          rule = read_layer_rule(config.has("type") ? config : outer)](nn::Module& root) {
    const auto children = root.named_children();
    if (!children.contains(name)) place.fail("there is no such part; ", suggest(name, children.keys()));
    for_each_module(*children[name], rule);
  };
}

PretrainedWeights read_pretrained(const Config& config) {
  PretrainedWeights file{.checkpoint = get_optional_path(config, "checkpoint").value_or(""),
                         .prefix = config.get_optional<std::string>("prefix").value_or(""),
                         .place = config.where("checkpoint")};
  if (config.get_optional<std::string>("map_location"))
    config.locate("map_location").warn("has no effect; weights go where the model is");
  try {
    url_of_named_weights(file.checkpoint);
  } catch (const Error& error) {
    config.locate("checkpoint").fail(error.what());
  }
  // Public recipes leave it empty for the user to fill in. Like a missing file, it fails when the weights are needed.
  if (file.checkpoint.empty()) config.locate("checkpoint").warn("is empty; name the weights before training");
  file.prefix.insert(0, prefix_of_named_weights(file.checkpoint));
  if (!file.prefix.empty() && !file.prefix.ends_with('.')) file.prefix += '.';
  return file;
}

}  // namespace

Initializer::Initializer(const Config& config, const Value& usual) {
  const bool is_given = std::ranges::count(config.keys(), "init_cfg") > 0;
  for (const Config& entry :
       (is_given ? config : config.with_default("init_cfg", usual)).get<std::vector<Config>>("init_cfg", {})) {
    if (entry.get<std::string>("type") == "Pretrained") {
      files_.push_back(read_pretrained(entry));
      continue;
    }
    rules_.push_back(read_rule_for_kinds(entry));
    for (const Config& child : entry.get<std::vector<Config>>("override", {}))
      rules_.push_back(read_rule_for_child(child, entry));
  }
}

void Initializer::apply(nn::Module& module) const {
  for (const InitRule& rule : rules_) rule(module);
}

std::vector<PretrainedWeights> Initializer::pretrained(const std::string& part) const {
  std::vector<PretrainedWeights> files = files_;
  for (PretrainedWeights& file : files) file.part = part;
  return files;
}

void fill_truncated_normal(const at::Tensor& tensor, double deviation, double mean, double low, double high) {
  // Uniform over the permitted stretch of the distribution function, and back through its inverse.
  const double width = deviation * std::numbers::sqrt2;
  constexpr double kAlmostOne = 1 - 1e-7;  // At 1 the inverse is infinite.
  const auto level = [&](double bound) {
    return std::clamp(std::erf((bound - mean) / width), -kAlmostOne, kAlmostOne);
  };
  tensor.detach().uniform_(level(low), level(high)).erfinv_().mul_(width).add_(mean).clamp_(low, high);
}

}  // namespace hookline
