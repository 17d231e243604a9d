#include <hookline/models/vision/preprocessor.h>

#include <algorithm>

#include <ATen/ATen.h>

#include <hookline/core/device_copies.h>
#include <hookline/core/log.h>
#include <hookline/core/shape_fields.h>
#include <hookline/core/tracing.h>
#include <hookline/models/labels.h>
#include <hookline/models/options.h>

namespace hookline {

at::Tensor BatchPadding::apply(const at::Tensor& maps, double value) const {
  const auto missing = [&](int64_t axis) {
    const int64_t side = maps.size(axis - 2);
    return (std::max(side, least.at(axis)) + divisor - 1) / divisor * divisor - side;
  };
  return missing(0) + missing(1) == 0 ? maps : at::constant_pad_nd(maps, {0, missing(1), 0, missing(0)}, value);
}

void fill_collated_padding(const at::Tensor& maps, const Batch& batch, double value) {
  if (!batch.contains(kPadShapeField)) return;
  const at::Tensor sizes = on_host(batch.at(kPadShapeField));
  for (int64_t row = 0; row < maps.size(0); ++row) {
    for (const int64_t axis : {0, 1}) maps[row].slice(axis - 2, sizes[row][axis].item<int64_t>()).fill_(value);
  }
}

Preprocessor::Preprocessor(const Config& config, const char* swap_key, const char* pad_key)
    : mean_(config.get<std::vector<float>>("mean", {})),
      std_(config.get<std::vector<float>>("std", {})),
      to_rgb_(config.get(swap_key, false)),
      pad_value_(read_number(config, pad_key, 0.0)) {
  config.require(std_.size() == mean_.size() && std::ranges::all_of(std_, [](float spread) { return spread > 0; }),
                 "std", "must have one number above 0 for each of mean's");
}

at::Tensor Preprocessor::operator()(const Batch& batch, const BatchPadding& padding) const {
  const at::Tensor& images = field_of(batch, "inputs");
  if (images.dim() != 4 || (mean_.size() > 1 && images.size(1) != std::ssize(mean_))) {
    throw Error(concat("the data_preprocessor takes batches of N x ", std::max<size_t>(mean_.size(), 1),
                       " x H x W, got ", images.sizes(),
                       "; end the pipeline with PackInputs, and give a mean for each channel"));
  }
  const auto source_of = [&](int64_t channel) {
    return images.select(1, to_rgb_ && images.size(1) == 3 ? 2 - channel : channel);
  };
  const auto normalize = [&](const at::Tensor& plane, int64_t channel) {
    return mean_.empty() ? plane : plane.sub_(mean_[channel % mean_.size()]).div_(std_[channel % std_.size()]);
  };
  if (is_tracing()) {  // Writing into a view would become a scatter in ONNX.
    std::vector<at::Tensor> planes(images.size(1));
    for (int64_t channel = 0; channel < images.size(1); ++channel)
      planes[channel] = normalize(source_of(channel).clone(), channel);
    return padding.apply(at::stack(planes, 1), pad_value_);
  }
  at::Tensor result = at::empty_like(images, c10::promoteTypes(images.scalar_type(), at::kFloat));
  // A channel at a time: broadcasting over three channels that lie side by side would loop over three elements.
  for (int64_t channel = 0; channel < images.size(1); ++channel)
    normalize(result.select(1, channel).copy_(source_of(channel)), channel);
  fill_collated_padding(result, batch, pad_value_);
  return padding.apply(result, pad_value_);
}

}  // namespace hookline
