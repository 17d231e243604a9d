#include <hookline/data/pipeline.h>

#include <ranges>

#include <opencv2/core.hpp>

#include <hookline/core/shape_fields.h>
#include <hookline/data/vision/annotation_tensors.h>
#include <hookline/data/vision/picture_tensors.h>
#include <hookline/data/vision/transforms/image_step.h>
#include <hookline/data/vision/transforms/step_order.h>

namespace hookline {
namespace {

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

Pipeline::Pipeline(const Config& dataset_config, const Registries& registries, const FieldRoles& roles) {
  for (const auto& [name, role] : roles) {
    if (role != FieldRole::other && name != "inputs") roles_.set(name, role);
  }
  StepOrder order;
  for (const Config& config : dataset_config.get<std::vector<Config>>("pipeline", {})) {
    attempt([&] {
      const std::shared_ptr<const Transform> transform = registries.transforms.build(config);
      for (const auto& [name, role] : roles_) {
        if (transform->supports(role)) continue;
        config.fail(concat("this step cannot keep ", in_quotes(name), " in step with the image; leave it out",
                           image_step_of(*transform) ? "" : ", or if it does, override its supports()"));
      }
      const Step& step = steps_.emplace_back(
          Step{transform, image_step_of(*transform), dynamic_cast<const AxesStep*>(transform.get()), config.where()});
      if (step.on_picture) {
        order.pass(*step.on_picture, config);
        if (step.on_picture->traits().loads_annotations) first_annotated_step_ = steps_.size();
      } else if (step.on_axes != nullptr) {
        order.pass(*step.on_axes, config);
      } else {
        order.pass_other(config);
      }
    });
  }
}

bool Pipeline::moves_annotations() const {
  const auto may_move = [](const Step& step) { return step.on_picture && !step.on_picture->traits().loads; };
  return !roles_.empty() && std::ranges::any_of(steps_ | std::views::drop(first_annotated_step_), may_move);
}

bool Pipeline::supports(FieldRole role) const {
  const auto has_it = [&](const FieldRoles::Item& field) { return field.second == role; };
  return role == FieldRole::other || std::ranges::any_of(roles_, has_it);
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
  bool is_annotated = false;
  const auto settle = [&] {
    if (std::exchange(is_annotated, false)) detach_annotations(*picture, roles_, sample);
    if (picture) sample.set("inputs", tensor_of(*picture, form));
    if (at::Tensor* padding = picture && picture->padding() != cv::Size() ? sample.find(kPaddingField) : nullptr)
      *padding = at::tensor({picture->padding().height, picture->padding().width}, at::kLong);
    picture.reset();
  };
  for (const Step& step : steps_) {
    try {
      if (step.on_picture) {
        if (!picture) picture = picture_of(sample.at("inputs"), form);
        // Not before LoadImageFromFile, since comparing sizes may decode the image.
        const bool may_move = !step.on_picture->traits().loads && &step >= steps_.data() + first_annotated_step_;
        if (!roles_.empty() && may_move && !std::exchange(is_annotated, true))
          attach_annotations(sample, roles_, *picture);
        (*step.on_picture)(*picture, random);
      } else if (step.on_axes != nullptr) {
        settle();
        step.on_axes->move_axes(sample, form);
        if (form.is_transposed && !roles_.empty())
          throw Error(concat("this step swaps the height and the width, and ", in_quotes(roles_.begin()->first),
                             " cannot follow; leave it out"));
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
