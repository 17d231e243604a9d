#include <algorithm>

#include <ATen/ops/empty.h>

#include <hookline/core/dataset.h>
#include <hookline/data/builtins.h>
#include <hookline/data/transforms/image.h>

namespace hookline {
namespace {

/// (pixel - mean) / std for each channel, in fp32. `to_rgb` first swaps the outer channels of a colour image.
class Normalize final : public Transform {
 public:
  explicit Normalize(const Config& config)
      : mean_(config.get<std::vector<float>>("mean")),
        std_(config.get<std::vector<float>>("std")),
        to_rgb_(config.get("to_rgb", true)) {
    config.require(!std_.empty() && std_.size() == mean_.size() && std::ranges::min(std_) > 0, "std",
                   "must have one number above 0 for each of mean's");
  }

  void apply(Sample& sample, Random& /*random*/) const override {
    at::Tensor& image = sample.at("inputs");
    const int64_t channels = channels_of(image);
    if (channels != std::ssize(mean_)) {
      throw Error(concat("the image has ", channels, " channels and mean has ", mean_.size(), "; give one for each"));
    }
    const at::Tensor source = (image.scalar_type() == at::kByte ? image : image.to(at::kFloat)).contiguous();
    image = at::empty(source.sizes(), at::kFloat);
    if (source.scalar_type() == at::kByte) {
      convert(source.const_data_ptr<uint8_t>(), image.data_ptr<float>(), image.numel(), channels);
    } else {
      convert(source.const_data_ptr<float>(), image.data_ptr<float>(), image.numel(), channels);
    }
  }

 private:
  template <class Pixel>
  void convert(const Pixel* from, float* to, int64_t count, int64_t channels) const {
    for (int64_t channel = 0; channel < channels; ++channel) {
      const Pixel* source = from + (to_rgb_ && channels == 3 ? 2 - channel : channel);
      const float mean = mean_[channel];
      const float inverse_std = 1 / std_[channel];
      for (int64_t i = 0; i < count; i += channels)
        to[i + channel] = (static_cast<float>(source[i]) - mean) * inverse_std;
    }
  }

  std::vector<float> mean_;
  std::vector<float> std_;
  bool to_rgb_;
};

}  // namespace

void add_normalize(Registry<Transform>& registry) { registry.add<Normalize>("Normalize"); }

}  // namespace hookline
