#include <hookline/models/vision/preprocessor.h>

#include <algorithm>

#include <ATen/ATen.h>

#include <hookline/core/log.h>
#include <hookline/models/options.h>

namespace hookline {

Preprocessor::Preprocessor(const Config& config)
    : mean_(config.get<std::vector<float>>("mean", {})),
      std_(config.get<std::vector<float>>("std", {})),
      to_rgb_(config.get("to_rgb", false)),
      size_multiple_(read_count(config, "pad_size_divisor", 1, /*most=*/4096)),
      pad_value_(read_number(config, "pad_value", 0.0)) {
  config.choice("type", {"ClsDataPreprocessor"});
  if (config.get("to_onehot", false))
    config.locate("to_onehot").warn("has no effect; the losses make such rows when they need them");
  config.require(std_.size() == mean_.size() && std::ranges::all_of(std_, [](float spread) { return spread > 0; }),
                 "std", "must have one number above 0 for each of mean's");
}

at::Tensor Preprocessor::operator()(const at::Tensor& images) const {
  if (images.dim() != 4 || (mean_.size() > 1 && images.size(1) != std::ssize(mean_))) {
    throw Error(concat("the data_preprocessor takes batches of N x ", std::max<size_t>(mean_.size(), 1),
                       " x H x W, got ", images.sizes(),
                       "; end the pipeline with PackInputs, and give a mean for each channel"));
  }
  at::Tensor result = at::empty_like(images, c10::promoteTypes(images.scalar_type(), at::kFloat));
  // A channel at a time: broadcasting over three channels that lie side by side would loop over three elements.
  for (int64_t channel = 0; channel < images.size(1); ++channel) {
    const at::Tensor plane = result.select(1, channel);
    plane.copy_(images.select(1, to_rgb_ && images.size(1) == 3 ? 2 - channel : channel));
    if (!mean_.empty()) plane.sub_(mean_[channel % mean_.size()]).div_(std_[channel % std_.size()]);
  }
  if (size_multiple_ == 1) return result;
  const auto missing = [&](int64_t dim) {
    return (size_multiple_ - result.size(dim) % size_multiple_) % size_multiple_;
  };
  return at::constant_pad_nd(result, {0, missing(3), 0, missing(2)}, pad_value_);
}

}  // namespace hookline
