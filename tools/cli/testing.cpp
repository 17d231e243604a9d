// Using a trained model: measuring it, and predicting for images.

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/where.h>

#include <hookline/core/json.h>
#include <hookline/core/log.h>
#include <hookline/data/vision/datasets/image_dataset.h>
#include <hookline/data/vision/datasets/list_options.h>
#include <hookline/data/vision/datasets/seg_dataset.h>
#include <hookline/recipe/class_names.h>
#include <hookline/recipe/host.h>
#include <hookline/recipe/plan.h>
#include <hookline/tools/cli/input_images.h>
#include <hookline/tools/cli/trained_classes.h>

namespace hookline {
namespace {

/// The checkpoint's names, or else those in the dataset's options.
std::vector<std::string> predicted_classes(const Value& meta, const Config& dataset) {
  std::vector<std::string> trained = trained_classes(meta);
  std::vector<std::string> given;
  try {
    given = read_class_names(dataset, dataset.has("class_list") ? "class_list" : "classes")();
  } catch (const Error& error) {
    // Predicting needs none of the dataset's files.
    if (trained.empty()) dataset.locate().warn("the classes have no names: ", error.what());
  }
  if (trained.empty()) return given;
  if (!given.empty() && given != trained)
    dataset.locate().warn(class_differences(given, trained), "; the checkpoint's names are printed");
  return trained;
}

void predict_in_host(Host& host, const Dict& meta, const std::vector<std::string>& inputs, int top,
                     const Registries& registries, const std::function<void(const Prediction&)>& report) {
  const ImageList images = list_images(inputs, registries);
  for (int64_t index = 0; index < images.size(); ++index) {
    Prediction prediction{images.path(index), host.predict(images.path(index), meta)};
    prediction.best.resize(std::min<size_t>(top, prediction.best.size()));
    report(prediction);
  }
}

/// `images` is the dataset of `files`. The classes that cover the most pixels are the best.
void predict_masks(Runner& runner, const Dict& meta, const ImageList& files, const std::shared_ptr<Dataset>& images,
                   int top, const std::function<void(const Prediction&)>& report) {
  const std::vector<std::string> trained = trained_classes(meta);
  const std::vector<std::string> names = trained.empty() ? images->class_names() : trained;
  const List palette = trained_palette(meta, images->class_palette());
  DataLoader loader(images, {.shuffle = false});
  loader.start({});
  for (int64_t index = 0; index < loader.size(); ++index) {
    const at::Tensor predicted = runner.predict(loader.next())[0].cpu();
    const at::Tensor mask = (predicted.dim() == 3 ? predicted.argmax(0) : predicted).to(at::kByte);
    Prediction prediction{.image = files.path(index), .mask = mask, .palette = palette};
    const auto [counts, labels] = mask.flatten().bincount().sort(/*stable=*/true, 0, /*descending=*/true);
    for (int64_t place = 0; place < std::min<int64_t>(top, counts.count_nonzero().item<int64_t>()); ++place) {
      const auto label = labels[place].item<int64_t>();
      prediction.best.push_back({label, label < std::ssize(names) ? names[label] : "",
                                 counts[place].item<double>() / static_cast<double>(mask.numel())});
    }
    report(prediction);
  }
}

}  // namespace

Scalars Recipe::test(const std::string& checkpoint) {
  Scalars scores;
  plan_->in_world([&](const RunnerOptions& options) {
    const std::unique_ptr<Runner> runner = plan_->make_test_runner(options.world);
    const Dict meta = runner->load_weights(checkpoint, MissingWeights::refuse);
    for (const Plan::PlannedTest& planned : plan_->tests) {
      planned.loader->open(*runner, trained_classes(meta));
      for (const auto& [name, score] : runner->evaluate(*planned.loader, planned.metrics)) {
        if (runner->rank() == 0) scores.set(name, score);
      }
    }
  });
  return scores;
}

void Recipe::predict(const std::string& checkpoint, const std::vector<std::string>& inputs, int top,
                     const std::function<void(const Prediction&)>& report) {
  const std::unique_ptr<Runner> runner = plan_->make_test_runner();
  const Dict meta = runner->load_weights(checkpoint, MissingWeights::refuse);
  if (Host* host = plan_->registries->context.host; host != nullptr && host->predicts()) {
    return predict_in_host(*host, meta, inputs, top, *plan_->registries, report);
  }
  const Plan::PlannedTest& planned = plan_->tests.front();
  const Config dataset = innermost_dataset(planned.data.dataset, *plan_->registries);
  const std::string type = plan_->registries->datasets.is_builtin(type_named_in(dataset)) ? type_named_in(dataset) : "";
  if (is_seg_dataset(type)) {
    const ImageList files = list_images(inputs, *plan_->registries);
    return predict_masks(*runner, meta, files, open_seg_images(dataset, *plan_->registries, files), top, report);
  }
  const bool is_regression = type == "RegressionDataset";
  const std::shared_ptr<ImageDataset> files = open_images(dataset, *plan_->registries, inputs);
  const std::vector<std::string> names = predicted_classes(meta, dataset);

  std::vector<at::Tensor> pending;
  int64_t done = 0;
  const auto classify_pending = [&] {
    if (pending.empty()) return;
    at::Tensor all =
        runner->predict(batch_of_images(at::cat(std::exchange(pending, {})), plan_->config, /*has_masks=*/false)).cpu();
    if (all.dim() != 2) throw Error(concat("expected a row of class scores for each image, got shape ", all.sizes()));
    if (done == 0 && !names.empty() && std::ssize(names) != all.size(1))
      warn_of_class_count(names, all.size(1), {checkpoint});
    // A Python module's are usually logits.
    if (plan_->registries->context.host != nullptr && all.is_floating_point() && !is_regression)
      all = at::where((all.lt(0).logical_or(all.gt(1))).any(1, true), all.softmax(1), all);
    const auto [scores, labels] = is_regression ? std::tuple(all, at::arange(all.size(1)).expand_as(all))
                                                : all.topk(std::min<int64_t>(top, all.size(1)), 1);
    for (int64_t row = 0; row < all.size(0); ++row) {
      Prediction prediction{.image = files->images().path(done++), .is_regression = is_regression};
      for (int64_t place = 0; place < labels.size(1); ++place) {
        const auto label = labels[row][place].item<int64_t>();
        prediction.best.push_back(
            {label, label < std::ssize(names) ? names[label] : "", scores[row][place].item<double>()});
      }
      report(prediction);
    }
  };
  // One at a time, since the pipeline need not bring all to one size.
  DataLoader loader(files, {.workers = planned.data.loader.get("workers", 1), .shuffle = false, .prefetch_factor = 16});
  loader.start({});
  for (int64_t i = 0; i < loader.size(); ++i) {
    const at::Tensor image = loader.next().at("inputs");
    if (!pending.empty() &&
        (pending.back().sizes() != image.sizes() || std::ssize(pending) == planned.loader->batch_size()))
      classify_pending();
    pending.push_back(image);
  }
  classify_pending();
}

}  // namespace hookline
