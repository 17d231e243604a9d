#include <hookline/tools/cli/exporting.h>

#include <hookline/core/log.h>
#include <hookline/core/model.h>
#include <hookline/data/vision/datasets/seg_dataset.h>
#include <hookline/formats/download.h>
#include <hookline/formats/safetensors.h>
#include <hookline/optim/parameter_table.h>
#include <hookline/recipe/host.h>
#include <hookline/recipe/plan.h>
#include <hookline/tools/cli/input_images.h>
#include <hookline/tools/cli/trained_classes.h>

namespace hookline {
namespace {

void write_weights(const Dict& state_dict, const std::filesystem::path& output) {
  TensorMap weights;
  for (const auto& [name, weight] : state_dict) {
    // mmcv's EMAHook keeps the trained weights under such names.
    const bool is_backup = name.starts_with("ema_") && !contains(name, ".");
    if (weight.is(Value::Kind::tensor) && !is_backup) weights.set(name, weight.tensor());
  }
  write_safetensors(output, weights);
}

}  // namespace

void export_saved_weights(const std::string& checkpoint, const std::filesystem::path& output) {
  write_weights(Checkpoint::read(local_file(checkpoint)).state_dict, output);
}

void Recipe::export_weights(const std::string& checkpoint, const std::filesystem::path& output) {
  const std::unique_ptr<Runner> runner = plan_->make_test_runner();
  runner->load_weights(checkpoint, MissingWeights::refuse);
  write_weights(runner->parameters().state_dict(), output);
}

void Recipe::export_onnx(const std::string& checkpoint, const std::filesystem::path& output,
                         const std::vector<int>& size) {
  constexpr int64_t kSampleImages = 4;
  const Registries& registries = *plan_->registries;
  Host* host = registries.context.host;
  if (host == nullptr)
    throw ConfigError("ONNX is written by PyTorch's exporter; run this command as python -m hookline");
  plan_->runner.device = "cpu";
  plan_->runner.channels_last = false;
  const std::unique_ptr<Runner> runner = plan_->make_test_runner();
  const Dict meta = runner->load_weights(checkpoint, MissingWeights::refuse);
  const Plan::PlannedTest& planned = plan_->tests.front();
  const Config dataset = innermost_dataset(planned.data.dataset, registries);
  const std::string type = registries.datasets.is_builtin(type_named_in(dataset)) ? type_named_in(dataset) : "";
  const bool has_masks = is_seg_dataset(type);
  if (type == "ArrayDataset" || (type.empty() && !host->predicts()))
    dataset.fail(
        "an export takes images, and finds their normalisation in the pipeline of a dataset of image files; name one "
        "for testing");

  std::vector<std::string> names = trained_classes(meta);
  List samples;
  try {
    if (!type.empty()) planned.loader->open(*runner, names);
    if (names.empty()) names = planned.loader->class_names();
    for (int64_t index = 0; index < std::min(planned.loader->samples(), kSampleImages); ++index) {
      if (const std::string file = planned.loader->sample_file(index); !file.empty()) samples.emplace_back(file);
    }
  } catch (const Error& error) {
    log_warning("The export is checked on generated images alone, as the test data cannot be read: ", error.what());
  }

  Model& model = runner->model();
  model.eval();
  const auto load = [&](const std::string& file) {
    const std::shared_ptr<Dataset> image = has_masks
                                               ? open_seg_images(dataset, registries, list_images({file}, registries))
                                               : open_images(dataset, registries, {file});
    Random random(0, 0, 0);
    return Value(image->get(0, random).at("inputs").unsqueeze(0));
  };
  const auto score = [&](const Value& images) {
    const c10::NoGradGuard no_grad;
    const TensorMap outputs = model.predict_outputs(batch_of_images(images.tensor(), plan_->config, has_masks));
    return Value(has_masks && outputs.contains("logits") ? outputs.at("logits") : outputs.begin()->second);
  };
  host->export_onnx({{{"file", output.string()},
                      {"size", List(size.begin(), size.end())},
                      {"task", has_masks                     ? "segmentation"
                               : type == "RegressionDataset" ? "regression"
                                                             : "classification"},
                      {"classes", List(names.begin(), names.end())},
                      {"palette", trained_palette(meta, planned.loader->palette())},
                      {"samples", samples},
                      {"steps", dataset.peek().get("pipeline")},
                      {"threshold", plan_->config.peek().get("model").get("decode_head").get("threshold")}},
                     load,
                     score});
}

}  // namespace hookline
