// The sections of a config that become loaders and evaluations.

#include <algorithm>

#include <hookline/core/json.h>
#include <hookline/core/log.h>
#include <hookline/recipe/dialects/dialects.h>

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
                                          {"prefetch_factor", "prefetch_factor"},
                                          {"batch_sampler", "batch_sampler"},
                                          {"collate_fn", "collate_fn"}};
  from.require(!from.has("samples_per_gpu") || !from.has("imgs_per_gpu"), "samples_per_gpu",
               "imgs_per_gpu is set too; keep one of them");
  for (const auto& [theirs, ours] : our_names) {
    if (const std::optional<Config> option = from.get_optional<Config>(theirs)) loader = loader.with(ours, *option);
  }
  ignore_option(from, "persistent_workers", kWorkersAreThreads);
  return loader;
}

/// mmcls names the sampler at the top, and EasyCV has a switch for it.
Config with_sampler(const Config& loader, const Config& config, const Config& data, const Registries& registries) {
  if (data.get("use_repeated_augment_sampler", false))
    return loader.with_default("repeats", 3).with_default("length_multiple", 256);
  const Config sampler = config.section("sampler");
  if (names_one_of(sampler, registries.samplers)) return loader.with("sampler", sampler);
  const bool repeats = sampler.choice("type", {"DistributedSampler", "RepeatAugSampler"}) == "RepeatAugSampler";
  Config result = loader;
  if (repeats) {
    result = loader.with("repeats", sampler.with_default("num_repeats", 3).get<Config>("num_repeats"))
                 .with_default("length_multiple", std::max(sampler.get("selected_round", 256), 1));
  }
  if (const auto seed = sampler.get_optional<Config>("seed")) result = result.with("seed", *seed);
  sampler.reject_unread("a sampler");
  return result;
}

class DataSection {
 public:
  DataSection(const Config& config, const RecipeSpec& spec, bool tests)
      : data_(tests && config.has("eval_pipelines") ? config.section("data") : config.get<Config>("data")),
        spec_(spec),
        tests_(tests),
        shared_(overlay_loader_options({}, data_)) {}

  DataSpec for_training(const Config& config, const Registries& registries) const {
    const Config loader = shared_.with_default("drop_last", spec_.dialect == "easycv" || spec_.segments);
    return describe(data_.get<Config>("train"),
                    spec_.segments ? loader : with_sampler(loader, config, data_, registries), "train_dataloader",
                    /*is_for_testing=*/false);
  }

  /// mmcls reads `val` for a workflow as it reads `train`: with that pipeline, and those options of the loader.
  DataSpec for_val_phase_of_mmcls(const DataSpec& training) const {
    const auto train = data_.get<Config>("train");
    const auto val = data_.get<Config>("val");
    const Value own = val.peek();
    const bool has_parts = own.is(Value::Kind::list) || !own.get("dataset").is_null() || !own.get("datasets").is_null();
    if (train.peek().get("pipeline").is_null() || has_parts) return for_evaluation();
    return {for_evaluation(val.with("pipeline", train.unread("pipeline"))).dataset, training.loader.without("sampler")};
  }

  /// The default is `val`, or in a test `test` if there is one.
  DataSpec for_evaluation(const std::optional<Config>& dataset = std::nullopt) const {
    const bool has_test_data = tests_ && (data_.has("test") || !data_.has("val"));
    Config in_order = shared_.with("shuffle", Config::from(false)).with("drop_last", Config::from(false));
    if (spec_.segments) in_order = in_order.with("batch_size", Config::from(1));
    return describe(dataset ? *dataset : data_.get<Config>(has_test_data ? "test" : "val"), in_order,
                    has_test_data ? "test_dataloader" : "val_dataloader", /*is_for_testing=*/true);
  }

  const Config& config() const { return data_; }

 private:
  DataSpec describe(const Config& dataset, const Config& defaults, const char* overrides, bool is_for_testing) const {
    const Config section = data_.section(overrides);
    // EasyCV keeps a loader's options among those of its dataset.
    const auto [rest, inline_options] = dataset.kind() == Value::Kind::list
                                            ? std::pair(dataset, Config())
                                            : split_off(dataset, {"shuffle", "imgs_per_gpu", "workers_per_gpu"});
    Config loader = overlay_loader_options(overlay_loader_options(defaults, section), inline_options);
    for (const char* key : {"batch_sampler", "collate_fn"}) {
      if (section.peek().dict().contains(key) && section.peek().get(key).is_null()) loader = loader.without(key);
    }
    if (const auto sampler = section.get_optional<Config>("sampler")) loader = loader.with("sampler", *sampler);
    section.without("sampler").without("batch_sampler").without("collate_fn").reject_unread(overrides);
    if (!loader.has("batch_size")) data_.get<int>(spec_.dialect == "easycv" ? "imgs_per_gpu" : "samples_per_gpu");
    if (spec_.segments) loader = loader.with_default("collate_fn", Dict{{"type", "pseudo_collate"}});
    return {translate_dataset(rest, spec_, is_for_testing), loader};
  }

  Config data_;
  const RecipeSpec& spec_;
  bool tests_;
  Config shared_;
};

/// mmcls names its metrics, and gives all of them one set of options.
Config translate_named_metric(const Config& name, const Config& options, const RecipeSpec& spec) {
  const auto word = name.as<std::string>();
  if (is_the_users(Config().with("type", name), spec.registries->metrics)) return options.with("type", name);
  if (word == "accuracy") return retyped(with_default_threshold(options, spec).without("average_mode"), "Accuracy");
  if (word == "mAP") return Config{{"type", "AveragePrecision"}};
  if (std::ranges::count(List{"CP", "CR", "CF1", "OP", "OR", "OF1"}, Value(word)) > 0)
    return retyped(renamed(options, "k", "topk"), "MultiLabelMetric")
        .with("items", name)
        .with_default("ignore_difficult", false);
  if (word != "precision" && word != "recall" && word != "f1_score" && word != "support")
    return options.with("type", name);
  return retyped(renamed(options.without("topk"), "average_mode", "average"), "SingleLabelMetric").with("items", name);
}

/// mmcls reports them in an order of its own, of which `save_best="auto"` takes the first.
void sort_as_mmcls(std::vector<Config>& metrics) {
  const List order{"accuracy", "support", "precision", "recall", "f1_score", "mAP",
                   "CP",       "CR",      "CF1",       "OP",     "OR",       "OF1"};
  const auto place = [&](const Config& metric) { return std::ranges::find(order, metric.peek()) - order.begin(); };
  if (std::ranges::all_of(metrics, [&](const Config& metric) { return place(metric) < std::ssize(order); }))
    std::ranges::stable_sort(metrics, {}, place);
}

/// For a `topk` that is one number mmcls calls the score "accuracy". A config that names it as for a list keeps that.
bool has_plain_accuracy(const Config& config) {
  const Value all = config.peek();
  const Value& topk = all.get("evaluation").get("metric_options").get("topk");
  if (!topk.is(Value::Kind::integer)) return false;
  const Value watchers = List{all.get("evaluation"), all.get("checkpoint_config"), all.get("custom_hooks")};
  return !contains(to_json(watchers), in_quotes(concat("accuracy_top-", topk.integer())));
}

/// What mmcls's script and mmcv's EvalHook make of the section.
Config as_mmcls_evaluates(const Config& section, const RecipeSpec& spec) {
  Config hook = section;
  const bool by_epoch = !has_iter_based_runner(spec);
  if (spec.runner && hook.get_optional<bool>("by_epoch").value_or(by_epoch) != by_epoch) {
    hook = ignore_option(hook, "by_epoch",
                         concat("has no effect, here or in mmcls; the interval counts the runner's ",
                                by_epoch ? "epochs" : "iterations"));
  }
  if (hook.get_optional<int64_t>("start") == 0 && hook.get<int64_t>("interval", 1) > 1) {
    hook = ignore_option(hook, "start",
                         "0 has no effect with an interval above 1, here or upstream; to evaluate before training, set "
                         "initial to true instead");
  }
  return hook;
}

/// MMSegmentation 0.x gives fractions, and each class's too.
Config translate_seg_metric(const Config& names, const std::optional<DataSpec>& data, const RecipeSpec& spec) {
  const Config metric =
      Config{{"type", "IoUMetric"}, {"percent", false}, {"classwise", true}}.with("iou_metrics", names);
  const Value ignored = data ? innermost_dataset(data->dataset, *spec.registries).peek().get("ignore_index") : Value();
  return ignored.is_null() ? metric : metric.with_default("ignore_index", ignored);
}

void add_mmcv_evaluation(const Config& config, const std::optional<DataSection>& data, RecipeSpec& spec) {
  const Config section = ignore_option(take_save_best(config.section("evaluation"), spec, /*takes_out_dir=*/true),
                                       "gpu_collect", kRanksShare);
  const auto [hook, scoring] = split_off(section, {"metric", "metric_options"});
  const bool is_mmcls = spec.follows_toolbox && spec.dialect == "mmcv";
  EvalSpec evaluation{.hook = is_mmcls ? as_mmcls_evaluates(hook, spec) : hook};
  if (data) attempt([&] { evaluation.data = data->for_evaluation(); });
  if (const Value dataset = evaluation.data ? evaluation.data->dataset.peek() : Value();
      dataset.get("separate_eval") == Value(true) && spec.registries->datasets.is_builtin(dataset.at("type").text()))
    evaluation.datasets = dataset.at("datasets").list().size();
  const auto named = scoring.with_default("metric", spec.segments ? "mIoU" : "accuracy").get<Config>("metric");
  auto metrics = named.as<std::vector<Config>>();
  const auto is_of_masks = [](const Config& name) {
    return std::ranges::count(List{"mIoU", "mDice", "mFscore"}, name.peek()) > 0;
  };
  if (std::ranges::any_of(metrics, is_of_masks) && !spec.registries->metrics.contains("mIoU"))
    metrics = {translate_seg_metric(named, evaluation.data, spec)};
  if (is_mmcls) sort_as_mmcls(metrics);
  for (Config metric : metrics) {
    const bool is_plain = is_mmcls && metric.peek() == Value("accuracy") && has_plain_accuracy(config);
    if (metric.kind() != Value::Kind::dict)
      metric = translate_named_metric(metric, scoring.section("metric_options"), spec);
    if (is_plain && !metric.has("prefix")) metric = metric.with_default("name", "accuracy");
    if (metric.peek().get("items") == Value("support")) metric = metric.without("thrs");
    if (is_the_users(metric, spec.registries->metrics))
      evaluation.metrics.push_back(metric);
    else
      std::ranges::copy(for_each_threshold(metric, /*is_one_several=*/true), std::back_inserter(evaluation.metrics));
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
  return ignore_option(evaluator, "class_list", "has no effect; add a ConfusionMatrix to the evaluators")
      .with("type", Config::from("Accuracy"))
      .with_default("prefix", prefix + "neck_top");
}

/// EasyCV also reports each score without the evaluator's type, and with a k of at most the number of classes.
Config with_short_names(const Config& accuracy, const Config& evaluator, const Value& classes) {
  List topk;
  for (const int64_t k : evaluator.get<std::vector<int64_t>>("topk", {1, 5})) {
    const Value clipped =
        classes.is(Value::Kind::integer) && classes.integer() > 0 ? std::min(k, classes.integer()) : k;
    if (k >= 1 && std::ranges::count(topk, clipped) == 0) topk.push_back(clipped);
  }
  const std::optional<std::string> dataset = evaluator.get_optional<std::string>("dataset_name");
  return accuracy.with("topk", Config::from(topk.empty() ? List{1} : topk))
      .with("prefix", Config::from(concat(dataset ? *dataset + "_" : "", "neck_top")));
}

void add_easycv_evaluations(const Config& config, const std::optional<DataSection>& data, RecipeSpec& spec) {
  const bool is_easycv = spec.follows_toolbox && spec.dialect == "easycv";
  Config hook = take_save_best(config.section("eval_config"), spec);
  hook = ignore_option(hook, "metric", "has no effect, here or upstream; the evaluators say what is measured");
  hook = ignore_option(hook, "visualization_config", "has no effect; pictures are not drawn");
  hook = ignore_option(hook, "gpu_collect", kRanksShare);
  if (is_easycv && hook.get("initial", false) && hook.get<int64_t>("interval", 1) > 1) {
    hook = ignore_option(hook, "initial",
                         "has no effect with an interval above 1, here or upstream; to evaluate before training, set "
                         "start to 0 instead");
  }
  for (const Config& pipeline : config.get<std::vector<Config>>("eval_pipelines")) {
    attempt([&] { pipeline.choice("mode", {"test"}); });
    if (!pipeline.get("dist_eval", true)) pipeline.locate("dist_eval").warn(kRanksShare);
    std::optional<Config> own_data = pipeline.get_optional<Config>("data");
    if (!own_data && is_easycv && data) own_data = data->config().get_optional<Config>("val");  // In a test too.
    EvalSpec evaluation{.hook = hook};
    // EasyCV registers it at NORMAL, ahead of the custom hooks.
    if (is_easycv && hook.peek().get("by_epoch") != Value(false) && !has_iter_based_runner(spec))
      evaluation.priority = Priority(Priority::NORMAL - 1);
    if (data) attempt([&] { evaluation.data = data->for_evaluation(own_data); });
    attempt([&] {
      for (const Config& evaluator : pipeline.get<std::vector<Config>>("evaluators")) {
        evaluation.metrics.push_back(translate_evaluator(evaluator, evaluation.metrics.empty(), spec));
        if (!is_easycv || evaluator.get<std::string>("type") != "ClsEvaluator") continue;
        const Value classes = config.peek().get("model").get("head").get("num_classes");
        evaluation.metrics.push_back(with_short_names(evaluation.metrics.back(), evaluator, classes));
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
  attempt([&] { data.emplace(config, spec, options.tests); });
  if (options.evaluates || options.tests) attempt([&] { translate_evaluations(config, data, spec); });
  if (options.tests && spec.evaluations.empty()) add_mmcv_evaluation(config, data, spec);
  if (!data || options.tests) return;
  attempt([&] { spec.train_data = data->for_training(config, *spec.registries); });
  if (options.has_val_phase) {
    const bool is_mmcls = spec.follows_toolbox && spec.dialect == "mmcv" && spec.train_data;
    if (is_mmcls && config.peek().at("workflow").list().front().list().front() == Value("val"))
      config.locate("workflow").note("trains on data.train, though mmcls swaps the datasets if val comes first");
    attempt(
        [&] { spec.val_data = is_mmcls ? data->for_val_phase_of_mmcls(*spec.train_data) : data->for_evaluation(); });
  }
  const auto [rest, datasets] = split_off(data->config(), {"train", "val", "test", "train_dataloader", "val_dataloader",
                                                           "test_dataloader", "batch_sampler", "collate_fn"});
  rest.reject_unread("data");
}

}  // namespace hookline
