#include <hookline/data/pipeline.h>

#include <opencv2/core.hpp>

#include <hookline/core/log.h>
#include <hookline/data/vision/picture_tensors.h>
#include <hookline/data/vision/transforms/image_step.h>

namespace hookline {
namespace {

/// What the steps so far are sure to have done to an image. It refuses a step that cannot follow them.
class Position {
 public:
  void pass(const ImageStep& step, const Config& config) {
    const ImageStep::Traits& traits = step.traits();
    if (traits.loads && has_steps_) config.fail("this would discard what the steps before it do; put it first");
    if (is_packed_) config.fail("this step works on images, not tensors; put it before ImageToTensor and PackInputs");
    try {
      step.require_levels(levels_);
    } catch (const Error& error) {
      config.fail(error.what());
    }
    constexpr double kFarOutside = 10;  // Normalized pixels lie within about 3 of 0.
    if (levels_ >= Levels::unit && traits.largest_fill > (levels_ == Levels::unit ? 1 : kFarOutside)) {
      log_warning(config.where(), ": it writes numbers such as ", traits.largest_fill,
                  ", as upstream does, but the pixels are no longer 0 to 255 here; put it before ",
                  levels_ == Levels::unit ? "ToTensor" : "Normalize", ", or give it numbers of their range");
    }
    levels_ = traits.loads ? traits.gives : std::max(levels_, traits.gives);
    has_steps_ = !traits.loads;
  }

  void pass(const AxesStep& step, const Config& config) {
    using enum AxesStep::Kind;
    if (is_packed_ && (step.kind() == image_to_tensor || step.kind() == transpose))
      config.fail("the image is a tensor with its channels first already; remove this step");
    is_packed_ = is_packed_ || step.kind() == image_to_tensor || step.kind() == pack_inputs;
    has_steps_ = true;
  }

  /// Another transform may do anything to the image, but for those that only pick fields.
  void pass_other(const Config& config) {
    const auto type = config.get<std::string>("type");
    if (type != "Collect" && type != "ToTensor") *this = {};
    has_steps_ = true;
  }

 private:
  /// The earliest range that it can have.
  Levels levels_ = Levels::bytes;
  bool is_packed_ = false;
  bool has_steps_ = false;
};

/// Call inside a catch block.
[[noreturn]] void rethrow_from(const std::string& place) {
  const std::string no_memory =
      place +
      ": there is not enough memory for the image; make it smaller, or lower workers_per_gpu (num_workers in mmengine)";
  try {
    throw;
  } catch (const BrokenImage&) {
    throw;  // It is no fault of the step that first needed the pixels.
  } catch (const std::bad_alloc&) {
    throw Error(no_memory);
  } catch (const cv::Exception& error) {
    if (error.code == cv::Error::StsNoMem) throw Error(no_memory);
    rethrow_with_context(place);
  } catch (...) {
    rethrow_with_context(place);
  }
}

}  // namespace

Pipeline::Pipeline(const Config& dataset_config, const Registries& registries) {
  Position position;
  for (const Config& config : dataset_config.get<std::vector<Config>>("pipeline", {})) {
    attempt([&] {
      const std::shared_ptr<const Transform> transform = registries.transforms.build(config);
      const Step& step = steps_.emplace_back(
          Step{transform, image_step_of(*transform), dynamic_cast<const AxesStep*>(transform.get()), config.where()});
      if (step.on_picture) {
        position.pass(*step.on_picture, config);
      } else if (step.on_axes != nullptr) {
        position.pass(*step.on_axes, config);
      } else {
        position.pass_other(config);
      }
    });
  }
}

void Pipeline::apply(Sample& sample, Random& random) const {
  std::optional<Picture> picture;
  run(sample, picture, random);
}

void Pipeline::apply(Sample& sample, Picture picture, Random& random) const {
  std::optional<Picture> held(std::move(picture));
  run(sample, held, random);
}

void Pipeline::run(Sample& sample, std::optional<Picture>& picture, Random& random) const {
  ImageForm form = picture ? ImageForm() : ImageForm::of(sample);
  const auto settle = [&] {
    if (picture) sample.set("inputs", tensor_of(*picture, form));
    picture.reset();
  };
  for (const Step& step : steps_) {
    try {
      if (step.on_picture) {
        if (!picture) picture = picture_of(sample.at("inputs"), form);
        (*step.on_picture)(*picture, random);
      } else if (step.on_axes != nullptr) {
        settle();
        step.on_axes->move_axes(sample, form);
      } else {
        settle();
        const at::Tensor before = sample.contains("inputs") ? sample.at("inputs") : at::Tensor();
        step.transform->apply(sample, random);
        form.follow(before, sample);
      }
    } catch (...) {
      rethrow_from(step.place);
    }
  }
  try {
    settle();
  } catch (...) {
    rethrow_from("decoding");
  }
}

}  // namespace hookline
