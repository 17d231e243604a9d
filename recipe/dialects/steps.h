#pragma once

#include <hookline/recipe/dialects/dialects.h>

namespace hookline {

// The steps of pipelines. Their canonical spelling is mmcls's, and for those that it lacks, that of their own toolbox.

using Steps = std::vector<Config>;
/// A step may become several, or none.
using StepTranslation = std::function<Steps(const Config&)>;

/// Each of them, and the `transforms` of those that wrap others. A fault in one does not hide the next one's.
Steps translate_steps(const Steps& theirs, const Registries& registries, const StepTranslation& translate);

Steps translate_mmengine_step(const Config& step, const Registries& registries);
/// `is_tensor` says whether ToTensor has come before it.
Config translate_torchvision_step(const Config& step, const Registries& registries, bool is_tensor);
Steps translate_easycv_pipeline(const Steps& theirs, const Registries& registries, bool has_files);

}  // namespace hookline
