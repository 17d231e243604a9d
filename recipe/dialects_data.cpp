// The sections of a config that become loaders and evaluations.

#include <hookline/core/log.h>
#include <hookline/recipe/dialects.h>

namespace hookline {
namespace {

/// Copies the loader options that `from` has into `loader`, under our names.
Config overlay_loader_options(Config loader, const Config& from) {
  const OrderedMap<const char*> our_names{{"samples_per_gpu", "batch_size"},
                                          {"imgs_per_gpu", "batch_size"},
                                          {"workers_per_gpu", "workers"},
                                          {"shuffle", "shuffle"},
                                          {"drop_last", "drop_last"},
                                          {"pin_memory", "pin_memory"},
                                          {"prefetch_factor", "prefetch_factor"}};
  from.require(!from.has("samples_per_gpu") || !from.has("imgs_per_gpu"), "samples_per_gpu",
               "imgs_per_gpu is set too; keep one of them");
  for (const auto& [theirs, ours] : our_names) {
    if (const std::optional<Config> option = from.get_optional<Config>(theirs)) loader = loader.with(ours, *option);
  }
  if (from.get_optional<bool>("persistent_workers")) {
    log_warning(from.where("persistent_workers"), ": has no effect, as workers are threads and cost nothing to start");
  }
  return loader;
}

class DataSection {
 public:
  DataSection(const Config& config, const std::string& dialect)
      : data_(config.get<Config>("data")),
        is_easycv_(dialect == "easycv"),
        shared_(overlay_loader_options({}, data_)) {}

  DataSpec for_training(const Config& dataset) const {
    return describe(dataset, shared_.with_default("drop_last", is_easycv_), "train_dataloader");
  }

  DataSpec for_validation(const Config& dataset) const {
    const Config in_order = shared_.with("shuffle", Config::from(false)).with("drop_last", Config::from(false));
    return describe(dataset.with_default("test_mode", true), in_order, "val_dataloader");
  }

  const Config& config() const { return data_; }

 private:
  DataSpec describe(const Config& dataset, const Config& defaults, const char* overrides) const {
    const Config section = data_.section(overrides);
    // EasyCV keeps a loader's options among those of its dataset.
    const auto [rest, inline_options] = split_off(dataset, {"shuffle", "imgs_per_gpu", "workers_per_gpu"});
    const Config loader = overlay_loader_options(overlay_loader_options(defaults, section), inline_options);
    section.reject_unread(overrides);
    if (!loader.has("batch_size")) data_.get<int>(is_easycv_ ? "imgs_per_gpu" : "samples_per_gpu");
    return {rest, loader};
  }

  Config data_;
  bool is_easycv_;
  Config shared_;
};

void add_mmcv_evaluation(const Config& config, const DataSection& data, RecipeSpec& spec) {
  const Config section = take_save_best(config.section("evaluation"), spec);
  const auto [hook, scoring] = split_off(section, {"metric", "metric_options"});
  EvalSpec evaluation{data.for_validation(data.config().get<Config>("val")), {}, hook};
  for (const Config& metric : scoring.with_default("metric", "accuracy").get<std::vector<Config>>("metric")) {
    if (metric.kind() == Value::Kind::dict) {
      evaluation.metrics.push_back(metric);
    } else {
      const Config type = metric.as<std::string>() == "accuracy" ? Config::from("Accuracy") : metric;
      evaluation.metrics.push_back(scoring.section("metric_options").with("type", type));
    }
  }
  spec.evaluations.push_back(evaluation);
}

Config translate_evaluator(const Config& evaluator) {
  if (evaluator.get<std::string>("type") != "ClsEvaluator") return evaluator;
  const std::optional<std::string> dataset = evaluator.get_optional<std::string>("dataset_name");
  return evaluator.with("type", Config::from("Accuracy"))
      .with_default("prefix", concat("ClsEvaluator_", dataset ? *dataset + "_" : "", "neck_top"));
}

void add_easycv_evaluations(const Config& config, const DataSection& data, RecipeSpec& spec) {
  const Config hook = take_save_best(config.section("eval_config"), spec);
  hook.get_optional<bool>("gpu_collect");  // Whatever this and dist_eval say, the ranks share the work.
  for (const Config& pipeline : config.get<std::vector<Config>>("eval_pipelines")) {
    pipeline.choice("mode", {"test"});
    pipeline.get_optional<bool>("dist_eval");
    const std::optional<Config> own_data = pipeline.get_optional<Config>("data");
    EvalSpec evaluation{data.for_validation(own_data ? *own_data : data.config().get<Config>("val")), {}, hook};
    for (const Config& evaluator : pipeline.get<std::vector<Config>>("evaluators")) {
      evaluation.metrics.push_back(translate_evaluator(evaluator));
    }
    pipeline.without("data").without("evaluators").reject_unread("an evaluation pipeline");
    spec.evaluations.push_back(evaluation);
  }
}

}  // namespace

void translate_data(const Config& config, const TranslationOptions& options, RecipeSpec& spec) {
  const DataSection data(config, spec.dialect);
  spec.train_data = data.for_training(data.config().get<Config>("train"));
  if (options.has_val_phase) spec.val_data = data.for_validation(data.config().get<Config>("val"));

  const bool has_pipelines = config.has("eval_pipelines");
  const bool has_mmcv_evaluation = config.has("evaluation") || (spec.dialect == "mmcv" && data.config().has("val"));
  if (options.evaluates && has_pipelines) {
    add_easycv_evaluations(config, data, spec);
  } else if (options.evaluates && has_mmcv_evaluation) {
    add_mmcv_evaluation(config, data, spec);
  }
  if (options.evaluates && has_pipelines && config.has("evaluation")) {
    log_warning(config.where("evaluation"), ": has no effect, as eval_pipelines is set");
  } else if (options.evaluates && !has_pipelines && config.has("eval_config")) {
    log_warning(config.where("eval_config"), ": has no effect without eval_pipelines");
  }
  const auto [rest, datasets] =
      split_off(data.config(), {"train", "val", "test", "train_dataloader", "val_dataloader", "test_dataloader"});
  rest.reject_unread("data");
}

}  // namespace hookline
