#include <hookline/models/vision/segmentation/decode_head.h>

#include <cfloat>
#include <numeric>

#include <hookline/models/layers.h>
#include <hookline/models/options.h>
#include <hookline/models/vision/segmentation/hard_pixels.h>

namespace hookline {

DecodeLoss::DecodeLoss(const Config& config, const std::string& usual_name)
    : name_(config.get("loss_name", usual_name)), weight_(read_number(config, "loss_weight", 1.0)) {
  if (!contains(name_, "loss"))
    config.locate("loss_name").warn("lacks \"loss\", so it is only logged, here and upstream");
}

at::Tensor DecodeLoss::of_each_pixel(const at::Tensor& /*logits*/, const PixelTargets& /*targets*/) const {
  throw Error(concat(name_, " has no value for each pixel; give the head's sampler a thresh"));
}

DecodeHead::Options::Options(const Config& config, const Registries& registries, bool selects_several)
    : initializer(config, Dict{{"type", "Normal"}, {"std", 0.01}, {"override", Dict{{"name", "conv_seg"}}}}),
      in_index(config.get<std::vector<int64_t>>("in_index", {-1})),
      stage_channels(config.get<std::vector<int64_t>>("in_channels")),
      in_channels(stage_channels),
      channels(read_count(config, "channels")),
      num_classes(read_count(config, "num_classes", std::nullopt, /*most=*/255)),
      out_channels(config.get_optional<int64_t>("out_channels").value_or(num_classes)),
      threshold(config.get_optional<double>("threshold").value_or(0.3)),
      dropout_ratio(std::max(config.get("dropout_ratio", 0.1), 0.0)),  // Recipes write -1 for none.
      ignore_index(config.get<int64_t>("ignore_index", 255)),
      align_corners(config.get("align_corners", false)),
      place(config.locate()) {
  config.require(!in_channels.empty() && in_channels.size() == in_index.size() && std::ranges::min(in_channels) >= 1 &&
                     std::ranges::max(in_channels) <= kLargestCount,
                 "in_channels", "must have the channels of each stage that in_index names");
  config.require(dropout_ratio < 1, "dropout_ratio", "must be below 1");
  if (!selects_several) {
    const bool joins =
        config.with_default("input_transform", "none").choice("input_transform", {"none", "resize_concat"}) != "none";
    config.require(joins || in_index.size() == 1, "in_index",
                   "must be one number, unless input_transform is resize_concat");
    in_channels = {std::reduce(in_channels.begin(), in_channels.end())};
  }
  config.require(out_channels == num_classes || (out_channels == 1 && num_classes == 2), "out_channels",
                 "must be num_classes, or 1 for two classes");
  if (out_channels > 1 && config.has("threshold"))
    config.locate("threshold").warn("has no effect, here or upstream, unless out_channels is 1");
  for (const Config& loss : config.with_default("loss_decode", Dict{}).get<std::vector<Config>>("loss_decode")) {
    const Config typed = loss.with_default("type", "CrossEntropyLoss");
    if (out_channels == 1 && typed.peek().get("type") == Value("CrossEntropyLoss") &&
        typed.peek().get("use_sigmoid") != Value(true))
      typed.locate("use_sigmoid").fail("must be true for a head with one output");
    typed.attempt([&] { losses.push_back(registries.decode_losses.build(typed)); });
  }
  const Config sampler = config.section("sampler");
  if (!config.has("sampler") && !config.is_probe()) return;
  sampler.choice("type", {"OHEMPixelSampler"});
  min_kept = read_count(sampler, "min_kept", 100'000, /*most=*/INT32_MAX);
  hard_below = sampler.get_optional<double>("thresh");
}

DecodeHead::DecodeHead(const Options& options)
    : Part(options.initializer),
      options_(options),
      classify_(add_conv(*this, "conv_seg",
                         {.inputs = options.channels, .outputs = options.out_channels, .has_bias = true})) {}

std::vector<at::Tensor> DecodeHead::select(const std::vector<at::Tensor>& stages) const {
  std::vector<at::Tensor> inputs;
  for (const int64_t index : options_.in_index) {
    if (index < -std::ssize(stages) || index >= std::ssize(stages))
      options_.place.fail("its in_index has ", index, ", and the backbone gives ", stages.size(),
                          " stages; correct it, or the backbone's out_indices");
    const at::Tensor& stage = stages[(index + std::ssize(stages)) % std::ssize(stages)];
    const int64_t wanted = options_.stage_channels[inputs.size()];
    if (stage.dim() != 4 || stage.size(1) != wanted)
      options_.place.fail("its in_channels has ", wanted, ", and the stage ", index, " has shape ", stage.sizes(),
                          "; correct in_channels or in_index");
    inputs.push_back(stage);
  }
  if (inputs.size() == options_.in_channels.size()) return inputs;
  for (at::Tensor& input : inputs)
    input = resize_bilinear(input, inputs.front().sizes().slice(2), options_.align_corners);
  return {at::cat(inputs, 1)};
}

at::Tensor DecodeHead::forward(const std::vector<at::Tensor>& stages) {
  return classify_(at::feature_dropout(decode(select(stages), stages), options_.dropout_ratio, is_training()));
}

at::Tensor DecodeHead::labels_of(const at::Tensor& logits) const {
  return logits.size(1) == 1 ? (logits.squeeze(1).sigmoid() > options_.threshold).to(at::kLong)
                             : std::get<1>(logits.max(1));
}

at::Tensor DecodeHead::hard_pixels(const at::Tensor& logits, const PixelTargets& targets) const {
  const int64_t least = options_.min_kept * logits.size(0);
  if (options_.hard_below) return unlikely_pixels(logits, targets, *options_.hard_below, least);
  at::Tensor sum = at::zeros(targets.labels.sizes(), logits.options());
  for (const std::shared_ptr<DecodeLoss>& loss : options_.losses)
    sum += loss->weight() * loss->of_each_pixel(logits.detach(), targets);
  const at::Tensor ranked = at::where(targets.is_valid, sum, -INFINITY).flatten();
  const at::Tensor hardest =
      std::get<1>(ranked.topk(std::min(least, ranked.numel()), 0, /*largest=*/true, /*sorted=*/false));
  return at::zeros_like(ranked, at::kBool).index_fill_(0, hardest, true).view_as(sum) & targets.is_valid;
}

Losses DecodeHead::losses(const at::Tensor& logits, const at::Tensor& labels) const {
  const at::Tensor wide = resize_bilinear(logits.to(c10::promoteTypes(logits.scalar_type(), at::kFloat)),
                                          labels.sizes().slice(1), options_.align_corners);
  PixelTargets targets{labels, labels != options_.ignore_index};
  if (options_.min_kept > 0) targets.weights = hard_pixels(wide, targets).to(wide.scalar_type());
  Losses losses;
  for (const std::shared_ptr<DecodeLoss>& loss : options_.losses) {
    const at::Tensor value = loss->weight() * loss->compute(wide, targets);
    at::Tensor& sum = losses[loss->name()];
    sum = sum.defined() ? sum + value : value;
  }
  const at::Tensor hits = ((labels_of(wide.detach()) == labels) & targets.is_valid).sum();
  losses.set("acc_seg", 100 * (hits + FLT_EPSILON) / (targets.is_valid.sum() + FLT_EPSILON));
  return losses;
}

}  // namespace hookline
