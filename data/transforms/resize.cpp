#include <algorithm>

#include <ATen/ops/empty.h>
#include <opencv2/imgproc.hpp>

#include <hookline/core/dataset.h>
#include <hookline/data/builtins.h>
#include <hookline/data/transforms/image.h>

namespace hookline {
namespace {

constexpr int kLargestSide = 16384;

/// A header over the tensor's own memory.
cv::Mat as_mat(const at::Tensor& image) {
  const int depth = image.scalar_type() == at::kByte ? CV_8U : CV_32F;
  return {static_cast<int>(image.size(0)), static_cast<int>(image.size(1)),
          CV_MAKETYPE(depth, static_cast<int>(channels_of(image))), image.data_ptr()};
}

/// To `size`: one number for a square, [height, width], or [side, -1] to keep the aspect ratio.
class Resize final : public Transform {
 public:
  explicit Resize(const Config& config)
      : size_(config.get<std::vector<int>>("size")),
        adaptive_side_(config.choice("adaptive_side", {"short", "long", "height", "width"})) {
    const OrderedMap<int> methods{{"bilinear", cv::INTER_LINEAR},
                                  {"nearest", cv::INTER_NEAREST},
                                  {"bicubic", cv::INTER_CUBIC},
                                  {"area", cv::INTER_AREA},
                                  {"lanczos", cv::INTER_LANCZOS4}};
    method_ = methods.at(config.choice("interpolation", methods.keys()));
    config.choice("backend", {"cv2"});
    if (size_.size() == 1) size_.push_back(size_.front());
    config.require(size_.size() == 2 && size_[0] > 0 && (size_[1] > 0 || size_[1] == -1) &&
                       std::ranges::max(size_) <= kLargestSide,
                   "size", concat("must be a side, [height, width] or [side, -1], with sides of 1 to ", kLargestSide));
  }

  void apply(Sample& sample, Random& /*random*/) const override {
    at::Tensor& image = sample.at("inputs");
    channels_of(image);
    const at::Tensor source = (image.scalar_type() == at::kByte ? image : image.to(at::kFloat)).contiguous();
    std::vector<int64_t> shape = source.sizes().vec();
    std::tie(shape[0], shape[1]) = target_size(shape[0], shape[1]);
    image = at::empty(shape, source.options());
    cv::Mat target = as_mat(image);
    cv::resize(as_mat(source), target, target.size(), 0, 0, method_);
  }

 private:
  std::pair<int64_t, int64_t> target_size(int64_t height, int64_t width) const {
    if (size_[1] > 0) return {size_[0], size_[1]};
    if (height == 0 || width == 0) throw Error("the image is empty");
    const bool fixes_width = adaptive_side_ == "width" || (adaptive_side_ == "short" && width < height) ||
                             (adaptive_side_ == "long" && width > height);
    if (fixes_width) return {size_[0] * height / width, size_[0]};
    return {size_[0], size_[0] * width / height};
  }

  std::vector<int> size_;
  std::string adaptive_side_;
  int method_;
};

}  // namespace

void add_resize(Registry<Transform>& registry) { registry.add<Resize>("Resize"); }

}  // namespace hookline
