// Where the steps that work on pictures meet the transforms that work on tensors.

#include <hookline/data/picture_tensors.h>

#include <opencv2/core/utility.hpp>

#include <hookline/data/image_step.h>

namespace hookline {
namespace {

struct StepTransform final : Transform {
  void apply(Sample& sample, Random& random) const override {
    Picture picture = picture_of(sample.at("inputs"));
    (*step)(picture, random);
    sample.set("inputs", tensor_of(picture));
  }

  std::shared_ptr<const ImageStep> step;
};

}  // namespace

void require_image(const at::Tensor& image) {
  if ((image.dim() != 2 && image.dim() != 3) || image.numel() == 0) {
    throw Error(concat("expected an image of height x width [x channels], got shape ", image.sizes()));
  }
}

Picture picture_of(at::Tensor& image) {
  constexpr int64_t kMostChannels = 128;
  require_image(image);
  const int64_t channels = image.dim() == 2 ? 1 : image.size(2);
  if (channels > kMostChannels) {
    throw Error(concat("expected height x width x channels, got shape ", image.sizes(),
                       "; put this step before ImageToTensor or PackInputs"));
  }
  const bool has_bytes = image.scalar_type() == at::kByte;
  image = (has_bytes ? image : image.to(at::kFloat)).contiguous();
  return Picture(cv::Mat(static_cast<int>(image.size(0)), static_cast<int>(image.size(1)),
                         CV_MAKETYPE(has_bytes ? CV_8U : CV_32F, static_cast<int>(channels)), image.data_ptr()));
}

at::Tensor tensor_of(Picture& picture) {
  const cv::Mat& pixels = picture.own_pixels();
  const std::array<int64_t, 3> shape{pixels.rows, pixels.cols, pixels.channels()};
  return at::from_blob(
      pixels.data, at::IntArrayRef(shape).slice(0, pixels.channels() == 1 ? 2 : 3), [pixels](void* /*kept alive*/) {},
      pixels.depth() == CV_8U ? at::kByte : at::kFloat);
}

std::shared_ptr<const ImageStep> image_step_of(const Transform& transform) {
  const auto* own = dynamic_cast<const StepTransform*>(&transform);
  return own != nullptr ? own->step : nullptr;
}

void add_image_step(Registry<Transform>& registry, const std::string& name,
                    std::function<ImageStep::Edit(const Config&, const Registries&)> read) {
  registry.add(name, [read = std::move(read)](const Config& config, const Registries& all) -> Builder<Transform> {
    cv::setNumThreads(0);  // The loader's workers are the parallelism, and OpenCV's own would compete with training.
    auto transform = std::make_shared<StepTransform>();
    transform->step = std::make_shared<ImageStep>(read(config, all));
    return [transform] { return transform; };
  });
}

ImageStep::Edit build_image_step(const Config& config, const Registries& registries) {
  const std::shared_ptr<const Transform> transform = registries.transforms.build(config);
  if (const std::shared_ptr<const ImageStep> step = image_step_of(*transform)) return *step;
  return [transform](Picture& picture, Random& random) {
    Sample sample{{"inputs", tensor_of(picture)}};
    transform->apply(sample, random);
    picture.replace(picture_of(sample.at("inputs")).own_pixels());
  };
}

}  // namespace hookline
