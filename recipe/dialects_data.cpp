// The sections of a config that become loaders and evaluations.

#include <hookline/core/log.h>
#include <hookline/recipe/dialects.h>

namespace hookline {
namespace {

constexpr const char* kRanksShare = "has no effect; the ranks always share an evaluation, and exchange its results";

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
  ignore_option(from, "persistent_workers", kWorkersAreThreads);
  return loader;
}

/// mmcls names the sampler at the top, and EasyCV has a switch for it.
Config with_repeats(const Config& loader, const Config& config, const Config& data) {
  if (data.get("use_repeated_augment_sampler", false))
    return loader.with_default("repeats", 3).with_default("length_multiple", 256);
  const Config sampler = config.section("sampler");
  const bool repeats = sampler.choice("type", {"DistributedSampler", "RepeatAugSampler"}) == "RepeatAugSampler";
  Config result = loader;
  if (repeats) {
    result = loader.with("repeats", sampler.with_default("num_repeats", 3).get<Config>("num_repeats"))
                 .with_default("length_multiple", std::max(sampler.get("selected_round", 0), 1));
  }
  sampler.reject_unread("a sampler");
  return result;
}

class DataSection {
 public:
  DataSection(const Config& config, const std::string& dialect, bool tests)
      : data_(config.get<Config>("data")),
        dialect_(dialect),
        tests_(tests),
        shared_(overlay_loader_options({}, data_)) {}

  DataSpec for_training(const Config& config) const {
    const Config loader = with_repeats(shared_.with_default("drop_last", dialect_ == "easycv"), config, data_);
    return describe(data_.get<Config>("train"), loader, "train_dataloader");
  }

  /// The default is `val`, or in a test `test` if there is one.
  DataSpec for_evaluation(const std::optional<Config>& dataset = std::nullopt) const {
    const bool has_test_data = tests_ && (data_.has("test") || !data_.has("val"));
    const Config in_order = shared_.with("shuffle", Config::from(false)).with("drop_last", Config::from(false));
    return describe(
        (dataset ? *dataset : data_.get<Config>(has_test_data ? "test" : "val")).with_default("test_mode", true),
        in_order, has_test_data ? "test_dataloader" : "val_dataloader");
  }

  const Config& config() const { return data_; }

 private:
  DataSpec describe(const Config& dataset, const Config& defaults, const char* overrides) const {
    const Config section = data_.section(overrides);
    // EasyCV keeps a loader's options among those of its dataset.
    const auto [rest, inline_options] = split_off(dataset, {"shuffle", "imgs_per_gpu", "workers_per_gpu"});
    const Config loader = overlay_loader_options(overlay_loader_options(defaults, section), inline_options);
    section.reject_unread(overrides);
    if (!loader.has("batch_size")) data_.get<int>(dialect_ == "easycv" ? "imgs_per_gpu" : "samples_per_gpu");
    return {translate_dataset(rest, dialect_), loader};
  }

  Config data_;
  std::string dialect_;
  bool tests_;
  Config shared_;
};

/// mmcls names its metrics, and gives all of them one set of options.
Config translate_named_metric(const Config& name, const Config& options) {
  const auto word = name.as<std::string>();
  if (word == "accuracy") return retyped(options.without("average_mode"), "Accuracy");
  if (word != "precision" && word != "recall" && word != "f1_score" && word != "support")
    return options.with("type", name);
  return retyped(renamed(options.without("topk"), "average_mode", "average"), "SingleLabelMetric").with("items", name);
}

void add_mmcv_evaluation(const Config& config, const std::optional<DataSection>& data, RecipeSpec& spec) {
  const Config section = ignore_option(take_save_best(config.section("evaluation"), spec), "gpu_collect", kRanksShare);
  const auto [hook, scoring] = split_off(section, {"metric", "metric_options"});
  EvalSpec evaluation{.hook = hook};
  if (data) attempt([&] { evaluation.data = data->for_evaluation(); });
  for (const Config& metric : scoring.with_default("metric", "accuracy").get<std::vector<Config>>("metric")) {
    const bool is_named = metric.kind() != Value::Kind::dict;
    evaluation.metrics.push_back(is_named ? translate_named_metric(metric, scoring.section("metric_options")) : metric);
  }
  spec.evaluations.push_back(evaluation);
}

/// Its scores are called ClsEvaluator_neck_top1 and so on.
std::string score_prefix(const Config& evaluator) {
  const std::optional<std::string> dataset = evaluator.get_optional<std::string>("dataset_name");
  return concat(evaluator.get<std::string>("type"), '_', dataset ? *dataset + "_" : "");
}

Config translate_evaluator(const Config& evaluator, bool is_first, RecipeSpec& spec) {
  if (evaluator.get<std::string>("type") != "ClsEvaluator") return evaluator;
  const std::string prefix = score_prefix(evaluator);
  const auto names = evaluator.get<std::vector<std::string>>("metric_names", {"neck_top1"});
  const auto ways = evaluator.get<std::vector<std::string>>("metric_type", {});
  // Upstream keeps the best checkpoint for each named score of a pipeline's first evaluator.
  for (size_t i = 0; is_first && i < names.size(); ++i) {
    const std::string score = prefix + names[i];
    spec.hooks.push_back({Config{{"type", "BestCheckpointHook"},
                                 {"name", score},
                                 {"save_best", score},
                                 {"filename", score + "_best.pth"},
                                 {"rule", i < ways.size() && ways[i] == "min" ? "less" : "greater"}}});
  }
  return ignore_option(evaluator, "class_list", "has no effect; there is no confusion matrix")
      .with("type", Config::from("Accuracy"))
      .with_default("prefix", prefix + "neck_top");
}

void add_easycv_evaluations(const Config& config, const std::optional<DataSection>& data, RecipeSpec& spec) {
  Config hook = take_save_best(config.section("eval_config"), spec);
  hook = ignore_option(hook, "metric", "has no effect, here or upstream; the evaluators say what is measured");
  hook = ignore_option(hook, "visualization_config", "has no effect; pictures are not drawn");
  hook = ignore_option(hook, "gpu_collect", kRanksShare);
  for (const Config& pipeline : config.get<std::vector<Config>>("eval_pipelines")) {
    attempt([&] { pipeline.choice("mode", {"test"}); });
    if (!pipeline.get("dist_eval", true)) log_warning(pipeline.where("dist_eval"), ": ", kRanksShare);
    const std::optional<Config> own_data = pipeline.get_optional<Config>("data");
    EvalSpec evaluation{.hook = hook};
    if (data) attempt([&] { evaluation.data = data->for_evaluation(own_data); });
    attempt([&] {
      for (const Config& evaluator : pipeline.get<std::vector<Config>>("evaluators")) {
        evaluation.metrics.push_back(translate_evaluator(evaluator, evaluation.metrics.empty(), spec));
      }
    });
    pipeline.without("data").without("evaluators").reject_unread("an evaluation pipeline");
    spec.evaluations.push_back(evaluation);
  }
}

void translate_evaluations(const Config& config, const std::optional<DataSection>& data, RecipeSpec& spec) {
  if (config.has("eval_pipelines")) {
    ignore_option(config, "evaluation", "has no effect, as eval_pipelines is set");
    return add_easycv_evaluations(config, data, spec);
  }
  ignore_option(config, "eval_config", "has no effect without eval_pipelines");
  if (config.has("evaluation") || (spec.dialect == "mmcv" && data && data->config().has("val")))
    add_mmcv_evaluation(config, data, spec);
}

}  // namespace

void translate_data(const Config& config, const TranslationOptions& options, RecipeSpec& spec) {
  std::optional<DataSection> data;
  attempt([&] { data.emplace(config, spec.dialect, options.tests); });
  if (options.evaluates || options.tests) attempt([&] { translate_evaluations(config, data, spec); });
  if (options.tests && spec.evaluations.empty()) add_mmcv_evaluation(config, data, spec);
  if (!data || options.tests) return;
  attempt([&] { spec.train_data = data->for_training(config); });
  if (options.has_val_phase) attempt([&] { spec.val_data = data->for_evaluation(); });
  const auto [rest, datasets] =
      split_off(data->config(), {"train", "val", "test", "train_dataloader", "val_dataloader", "test_dataloader"});
  rest.reject_unread("data");
}

}  // namespace hookline
