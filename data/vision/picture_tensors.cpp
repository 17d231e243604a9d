// Where the steps that work on pictures meet the transforms that work on tensors.

#include <hookline/data/vision/picture_tensors.h>

#include <opencv2/core/utility.hpp>

#include <hookline/data/vision/transforms/image_step.h>

namespace hookline {
namespace {

struct StepTransform final : Transform {
  void apply(Sample& sample, Random& random) const override {
    ImageForm form = ImageForm::of(sample);
    Picture picture = picture_of(sample.at("inputs"), form);
    (*step)(picture, random);
    sample.set("inputs", tensor_of(picture, form));
  }

  bool supports(FieldRole role) const override {
    return role == FieldRole::other ||
           (!step->traits().has_foreign_step && (role != FieldRole::boxes || !step->traits().warps));
  }

  std::shared_ptr<const ImageStep> step;
};

/// Channels are few, or else the odd one beside two equal sides. Where the shape does not tell, `otherwise` holds.
bool has_channels_first(at::IntArrayRef shape, bool otherwise) {
  constexpr int64_t kFew = 4;
  if (shape.size() != 3) return false;
  if (shape[0] <= kFew || shape[2] <= kFew) return shape[2] > kFew || (shape[0] <= kFew && otherwise);
  return (shape[0] < shape[1] && shape[1] == shape[2]) || (shape[0] != shape[1] && otherwise);
}

}  // namespace

ImageForm ImageForm::of(const Sample& sample) {
  ImageForm form;
  form.follow({}, sample);
  return form;
}

void ImageForm::follow(const at::Tensor& before, const Sample& sample) {
  const at::Tensor* image = sample.find("inputs");
  if (image == nullptr || !image->defined()) return;
  if (!before.defined() || before.sizes() != image->sizes())
    is_channels_first = has_channels_first(image->sizes(), is_channels_first);
  if (!before.defined() || !before.is_floating_point()) levels = Levels::unknown;
}

void require_image(const at::Tensor& image) {
  if (!image.defined()) throw Error("the image is an undefined tensor; correct the transform before this one");
  if ((image.dim() != 2 && image.dim() != 3) || image.numel() == 0) {
    throw Error(concat("expected an image of height x width [x channels], got shape ", image.sizes(),
                       "; store the samples so, or leave this step out"));
  }
}

Picture picture_of(at::Tensor& image, const ImageForm& form) {
  constexpr int64_t kMostChannels = 128;
  require_image(image);
  if (form.is_channels_first) image = image.permute({1, 2, 0});
  const int64_t channels = image.dim() == 2 ? 1 : image.size(2);
  if (channels > kMostChannels) {
    throw Error(concat("an image may have ", kMostChannels, " channels, and this has ", channels,
                       "; store the samples as height x width x channels, or leave this step out"));
  }
  const bool has_bytes = image.scalar_type() == at::kByte;
  image = (has_bytes ? image : image.to(at::kFloat)).contiguous();
  return Picture(cv::Mat(static_cast<int>(image.size(0)), static_cast<int>(image.size(1)),
                         CV_MAKETYPE(has_bytes ? CV_8U : CV_32F, static_cast<int>(channels)), image.data_ptr()),
                 form.levels);
}

at::Tensor tensor_of(Picture& picture, ImageForm& form) {
  const cv::Mat& pixels = picture.own_pixels();
  const std::array<int64_t, 3> shape{pixels.rows, pixels.cols, pixels.channels()};
  const size_t axes = pixels.channels() == 1 && !form.is_channels_first ? 2 : 3;
  form.levels = picture.levels();
  const at::Tensor image = at::from_blob(
      pixels.data, at::IntArrayRef(shape).slice(0, axes), [pixels](void* /*kept alive*/) {},
      pixels.depth() == CV_8U ? at::kByte : at::kFloat);
  return form.is_channels_first ? image.permute({2, 0, 1}) : image;
}

std::shared_ptr<const ImageStep> image_step_of(const Transform& transform) {
  const auto* own = dynamic_cast<const StepTransform*>(&transform);
  return own != nullptr ? own->step : nullptr;
}

void add_image_step(Registry<Transform>& registry, const std::string& name,
                    std::function<ImageStep(const Config&, const Registries&)> read) {
  registry.add(name, [read = std::move(read)](const Config& config, const Registries& all) -> Builder<Transform> {
    cv::setNumThreads(0);  // The loader's workers are the parallelism, and OpenCV's own would compete with training.
    auto transform = std::make_shared<StepTransform>();
    transform->step = std::make_shared<ImageStep>(read(config, all));
    return [transform] { return transform; };
  });
}

ImageStep build_image_step(const Config& config, const Registries& registries) {
  const std::shared_ptr<const Transform> transform = registries.transforms.build(config);
  if (const std::shared_ptr<const ImageStep> step = image_step_of(*transform)) return *step;
  return ImageStep({.has_foreign_step = true}, [transform](Picture& picture, Random& random) {
    ImageForm form;
    const at::Tensor before = tensor_of(picture, form);
    Sample sample{{"inputs", before}};
    transform->apply(sample, random);
    form.follow(before, sample);
    picture = picture_of(sample.at("inputs"), form);
    picture.own_pixels();
  });
}

}  // namespace hookline
