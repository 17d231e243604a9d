// Written by record.py.
#include <hookline/core/error.h>
namespace names { using hookline::Error, hookline::ConfigError, hookline::message_of, hookline::rethrow_with_context; }
#include <hookline/core/text.h>
namespace names { using hookline::concat, hookline::join, hookline::split, hookline::to_lower, hookline::contains, hookline::in_quotes, hookline::nearest_spelling, hookline::suggest, hookline::format_fixed, hookline::format_duration, hookline::format_now, hookline::class_name; }
#include <hookline/core/ordered_map.h>
namespace names { using hookline::OrderedMap, hookline::Scalars; }
#include <hookline/core/batch.h>
namespace names { using hookline::TensorMap, hookline::Sample, hookline::Batch, hookline::count_samples, hookline::Losses; }
#include <hookline/core/block.h>
namespace names { using hookline::Block, hookline::mark_block, hookline::BlockScope; }
#include <hookline/core/problems.h>
namespace names { using hookline::ProblemList, hookline::attempt, hookline::ConfigErrors; }
#include <hookline/core/value.h>
namespace names { using hookline::List, hookline::Dict, hookline::Value, hookline::value_cast; }
#include <hookline/core/config.h>
namespace names { using hookline::Config, hookline::make; }
#include <hookline/core/random.h>
namespace names { using hookline::Random; }
#include <hookline/core/dataset.h>
namespace names { using hookline::Dataset, hookline::Transform; }
#include <hookline/core/json.h>
namespace names { using hookline::kMaxNesting, hookline::parse_json, hookline::to_json; }
#include <hookline/core/log.h>
namespace names { using hookline::LogLevel, hookline::log_line, hookline::log_info, hookline::log_warning, hookline::log_to_files, hookline::set_log_level, hookline::printable, hookline::terminal_width, hookline::set_status_line, hookline::LogDiversion, hookline::LogFile; }
#include <hookline/core/metric.h>
namespace names { using hookline::Metric; }
#include <hookline/core/model.h>
namespace names { using hookline::LayerDepth, hookline::PretrainedWeights, hookline::Model, hookline::LossFunction, hookline::PredictFunction, hookline::adapt_module; }
#include <hookline/core/registry.h>
namespace names { using hookline::Builder, hookline::Replace, hookline::RegistryContext, hookline::Registry; }
#include <hookline/core/version.h>
namespace names { using hookline::describe_build; }
#include <hookline/core/registries.h>
namespace names { using hookline::Registries; }
#include <hookline/core/state.h>
namespace names { using hookline::State; }
#include <hookline/data/loader.h>
namespace names { using hookline::Pass, hookline::Loader; }
#include <hookline/data/data_loader.h>
namespace names { using hookline::LoaderOptions, hookline::DataLoader; }
#include <hookline/data/pipeline.h>
namespace names { using hookline::Pipeline; }
#include <hookline/data/tensor_dataset.h>
namespace names { using hookline::TensorDataset; }
#include <hookline/data/torch_loader.h>
namespace names { using hookline::ExampleToBatch, hookline::TorchLoader, hookline::adapt_loader; }
#include <hookline/formats/atomic_file.h>
namespace names { using hookline::AtomicFile, hookline::replace_symlink, hookline::remove_partial_files; }
#include <hookline/formats/download.h>
namespace names { using hookline::is_url, hookline::local_file; }
#include <hookline/formats/idx.h>
namespace names { using hookline::read_idx; }
#include <hookline/formats/npy.h>
namespace names { using hookline::read_npy, hookline::read_npz; }
#include <hookline/formats/pth.h>
namespace names { using hookline::Tensors, hookline::read_pth, hookline::write_pth; }
#include <hookline/formats/safetensors.h>
namespace names { using hookline::read_safetensors, hookline::write_safetensors; }
#include <hookline/optim/kernels/rule.h>
#include <hookline/parallel/parameter.h>
namespace names { using hookline::ModuleKind, hookline::Parameter; }
#include <hookline/optim/parameter_table.h>
namespace names { using hookline::WeightMismatch, hookline::ParameterTable; }
#include <hookline/optim/optimizer.h>
namespace names { using hookline::ParamState, hookline::ParamGroup, hookline::Objective, hookline::Optimizer; }
#include <hookline/optim/updater.h>
namespace names { using hookline::GradClip, hookline::UpdateRequest, hookline::UpdateResult, hookline::Updater; }
#include <hookline/parallel/strategy.h>
namespace names { using hookline::Sharding, hookline::ParallelOptions, hookline::Strategy; }
#include <hookline/parallel/membership.h>
namespace names { using hookline::kMaxRanks, hookline::Launcher, hookline::Membership; }
#include <hookline/parallel/world.h>
namespace names { using hookline::Reduction, hookline::WorldOptions, hookline::World; }
#include <hookline/runner/checkpoint.h>
namespace names { using hookline::kCheckpointFormat, hookline::Checkpoint, hookline::CheckpointRequest, hookline::list_checkpoints; }
#include <hookline/runner/event.h>
namespace names { using hookline::Event, hookline::name_of; }
#include <hookline/runner/log_buffer.h>
namespace names { using hookline::LogBuffer; }
#include <hookline/runner/priority.h>
namespace names { using hookline::Priority; }
#include <hookline/runner/runner.h>
namespace names { using hookline::RunLength, hookline::RunnerOptions, hookline::MissingWeights, hookline::Mode, hookline::Phase, hookline::Skip, hookline::UpdateReport, hookline::Span, hookline::HookHandle, hookline::Runner; }
#include <hookline/runner/hook.h>
namespace names { using hookline::Hook; }
#include <hookline/hooks/optimizer_hook.h>
namespace names { using hookline::OptimizerHook; }
#include <hookline/optim/loss_scaler.h>
namespace names { using hookline::LossScaler; }
#include <hookline/optim/precision.h>
namespace names { using hookline::CpuHalf, hookline::Precision, hookline::AutocastScope, hookline::widen; }
#include <hookline/hooks/amp_optimizer_hook.h>
namespace names { using hookline::AMPFP16OptimizerHook; }
#include <hookline/hooks/best_checkpoint_hook.h>
namespace names { using hookline::BestCheckpointHook; }
#include <hookline/hooks/periodic_hook.h>
namespace names { using hookline::PeriodicHook; }
#include <hookline/hooks/checkpoint_hook.h>
namespace names { using hookline::CheckpointHook; }
#include <hookline/hooks/early_stopping_hook.h>
namespace names { using hookline::EarlyStoppingHook; }
#include <hookline/hooks/ema_hook.h>
namespace names { using hookline::EmaHook; }
#include <hookline/hooks/empty_cache_hook.h>
namespace names { using hookline::EmptyCacheHook; }
#include <hookline/hooks/eval_hook.h>
namespace names { using hookline::EvalHook; }
#include <hookline/hooks/export_hook.h>
namespace names { using hookline::ExportHook; }
#include <hookline/hooks/iter_timer_hook.h>
namespace names { using hookline::IterTimerHook; }
#include <hookline/hooks/logger_hook.h>
namespace names { using hookline::LogRecord, hookline::LoggerHook; }
#include <hookline/hooks/mlflow_logger_hook.h>
namespace names { using hookline::MlflowLoggerHook; }
#include <hookline/optim/param_scheduler.h>
namespace names { using hookline::SchedulerStep, hookline::ParamScheduler; }
#include <hookline/hooks/param_scheduler_hook.h>
namespace names { using hookline::ParamSchedulerHook; }
#include <hookline/hooks/precise_bn_hook.h>
namespace names { using hookline::PreciseBnHook; }
#include <hookline/hooks/profiler_hook.h>
namespace names { using hookline::ProfilerHook; }
#include <hookline/optim/schedule.h>
namespace names { using hookline::Warmup, hookline::Moment, hookline::Schedule; }
#include <hookline/hooks/schedule_hook.h>
namespace names { using hookline::ScheduleHook, hookline::LrUpdaterHook, hookline::MomentumUpdaterHook; }
#include <hookline/hooks/signal_hook.h>
namespace names { using hookline::SignalHook; }
#include <hookline/hooks/sync_buffers_hook.h>
namespace names { using hookline::SyncBuffersHook; }
#include <hookline/hooks/tensorboard_logger_hook.h>
namespace names { using hookline::TensorboardLoggerHook; }
#include <hookline/hooks/text_logger_hook.h>
namespace names { using hookline::TextLoggerHook; }
#include <hookline/runner/outputs.h>
namespace names { using hookline::Outputs; }
#include <hookline/hooks/throughput_hook.h>
namespace names { using hookline::ThroughputHook; }
#include <hookline/models/initializer.h>
namespace names { using hookline::Initializer, hookline::fill_truncated_normal; }
#include <hookline/models/parts.h>
namespace names { using hookline::Part, hookline::Backbone, hookline::Neck, hookline::Head, hookline::Loss; }
#include <hookline/models/recompute.h>
namespace names { using hookline::recompute_in_backward; }
#include <hookline/optim/adam.h>
namespace names { using hookline::Adam, hookline::AdamW; }
#include <hookline/optim/grouping.h>
namespace names { using hookline::Grouping; }
#include <hookline/optim/lamb.h>
namespace names { using hookline::Lamb; }
#include <hookline/optim/lars.h>
namespace names { using hookline::Lars; }
#include <hookline/optim/rmsprop.h>
namespace names { using hookline::RmsProp; }
#include <hookline/optim/sgd.h>
namespace names { using hookline::Sgd, hookline::with_momentum; }
#include <hookline/optim/torch_optimizer.h>
namespace names { using hookline::adapt_optimizer; }
#include <hookline/parallel/launcher.h>
namespace names { using hookline::launch_ranks, hookline::is_launched_rank; }
#include <hookline/parallel/sync_batch_norm.h>
namespace names { using hookline::Synchronized, hookline::SyncBatchNorm, hookline::synchronize_batch_norms; }
#include <hookline/recipe/plot.h>
namespace names { using hookline::plot_logs; }
#include <hookline/recipe/plugins.h>
namespace names { using hookline::load_plugin, hookline::load_custom_imports; }
#include <hookline/recipe/python_recipe.h>
namespace names { using hookline::convert_recipe, hookline::load_recipe, hookline::recipe_as_json, hookline::write_recipe_as_json; }
#include <hookline/recipe/recipe.h>
namespace names { using hookline::RecipeOptions, hookline::Prediction, hookline::Recipe; }
#include <hookline/recipe/registries.h>
namespace names { using hookline::builtin_registries, hookline::list_types; }
#include <hookline/recipe/report.h>
namespace names { using hookline::Finding, hookline::Report; }
#include <hookline/recipe/results.h>
namespace names { using hookline::format_scores, hookline::format_prediction; }
#include <hookline/core/api.h>
namespace user {
using namespace hookline;
struct UserOfError : Error {
[[gnu::used]] static void use() {
want<std::runtime_error&>(arg<Error&>());
static_assert(std::is_copy_constructible_v<Error>);
static_assert(std::is_copy_assignable_v<Error>);
static_assert(std::is_move_constructible_v<Error>);
static_assert(!std::is_abstract_v<UserOfError>);
}
};
struct UserOfConfigError : ConfigError {
[[gnu::used]] static void use() {
want<Error&>(arg<ConfigError&>());
static_assert(std::is_copy_constructible_v<ConfigError>);
static_assert(std::is_copy_assignable_v<ConfigError>);
static_assert(std::is_move_constructible_v<ConfigError>);
static_assert(!std::is_abstract_v<UserOfConfigError>);
}
};
struct UserOfOrderedMapValue : OrderedMap<Value> {
using T = Value;
explicit UserOfOrderedMapValue(Tag<1>) : OrderedMap<Value>() {}
explicit UserOfOrderedMapValue(Tag<2>) : OrderedMap<Value>(arg<std::initializer_list<Item>>()) {}
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<OrderedMap<Value>>);
static_assert(std::is_copy_constructible_v<OrderedMap<Value>>);
static_assert(std::is_copy_assignable_v<OrderedMap<Value>>);
static_assert(std::is_move_constructible_v<OrderedMap<Value>>);
static_assert(std::is_same_v<OrderedMap<Value>::Item, std::pair<std::string, T>>);
static_assert(std::is_same_v<OrderedMap<Value>::value_type, Item>);
(void)OrderedMap<Value>();
(void)OrderedMap<Value>(arg<std::initializer_list<Item>>());
want<const T *>(arg<const OrderedMap<Value>&>().find(arg<std::string_view>()));
want<T *>(arg<OrderedMap<Value>&>().find(arg<std::string_view>()));
want<bool>(arg<const OrderedMap<Value>&>().contains(arg<std::string_view>()));
want<const T&>(arg<const OrderedMap<Value>&>().at(arg<std::string_view>()));
want<T&>(arg<OrderedMap<Value>&>().at(arg<std::string_view>()));
want<T&>(arg<OrderedMap<Value>&>().operator[](arg<std::string_view>()));
want<T&>(arg<OrderedMap<Value>&>().set(arg<std::string_view>(), arg<T>()));
arg<OrderedMap<Value>&>().erase(arg<std::string_view>());
arg<OrderedMap<Value>&>().clear();
want<std::vector<std::string>>(arg<const OrderedMap<Value>&>().keys());
want<size_t>(arg<const OrderedMap<Value>&>().size());
want<bool>(arg<const OrderedMap<Value>&>().empty());
arg<const OrderedMap<Value>&>().begin();
arg<const OrderedMap<Value>&>().end();
arg<OrderedMap<Value>&>().begin();
arg<OrderedMap<Value>&>().end();
static_assert(!std::is_abstract_v<UserOfOrderedMapValue>);
}
};
struct UserOfBlock {
[[gnu::used]] static void use() {
want<torch::nn::Module&>(arg<Block&>());
static_assert(std::is_copy_constructible_v<Block>);
static_assert(std::is_copy_assignable_v<Block>);
static_assert(std::is_move_constructible_v<Block>);
(void)Block(arg<std::vector<at::Tensor>>());
want<const std::vector<at::Tensor>&>(arg<const Block&>().members());
want<Ref<std::function<void ()>>>(arg<Block&>().on_enter);
want<Ref<std::function<void ()>>>(arg<Block&>().on_leave);
static_assert(!std::is_abstract_v<UserOfBlock>);
}
};
struct UserOfBlockScope : BlockScope {
explicit UserOfBlockScope(Tag<0>) : BlockScope(arg<const Block&>()) {}
[[gnu::used]] static void use() {
(void)BlockScope(arg<const Block&>());
static_assert(!std::is_abstract_v<UserOfBlockScope>);
}
};
struct UserOfProblemList : ProblemList {
explicit UserOfProblemList(Tag<0>) : ProblemList() {}
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<ProblemList>);
(void)ProblemList();
arg<ProblemList&>().add(arg<const std::string&>());
want<const std::vector<std::string>&>(arg<const ProblemList&>().messages());
static_assert(!std::is_abstract_v<UserOfProblemList>);
}
};
struct UserOfConfigErrors : ConfigErrors {
explicit UserOfConfigErrors(Tag<0>) : ConfigErrors(arg<std::vector<std::string>>()) {}
[[gnu::used]] static void use() {
want<ConfigError&>(arg<ConfigErrors&>());
static_assert(std::is_copy_constructible_v<ConfigErrors>);
static_assert(std::is_copy_assignable_v<ConfigErrors>);
static_assert(std::is_move_constructible_v<ConfigErrors>);
(void)ConfigErrors(arg<std::vector<std::string>>());
want<const std::vector<std::string>&>(arg<const ConfigErrors&>().messages());
static_assert(!std::is_abstract_v<UserOfConfigErrors>);
}
};
struct UserOfValue : Value {
explicit UserOfValue(Tag<0>) : Value() {}
explicit UserOfValue(Tag<1>) : Value(arg<std::nullptr_t>()) {}
explicit UserOfValue(Tag<2>) : Value(arg<double>()) {}
explicit UserOfValue(Tag<3>) : Value(arg<const char *>()) {}
explicit UserOfValue(Tag<4>) : Value(arg<std::string>()) {}
explicit UserOfValue(Tag<5>) : Value(arg<List>()) {}
explicit UserOfValue(Tag<6>) : Value(arg<List>(), arg<Form>()) {}
explicit UserOfValue(Tag<7>) : Value(arg<Dict>()) {}
explicit UserOfValue(Tag<8>) : Value(arg<Dict>(), arg<Form>()) {}
explicit UserOfValue(Tag<9>) : Value(arg<const at::Tensor&>()) {}
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<Value>);
static_assert(std::is_copy_constructible_v<Value>);
static_assert(std::is_copy_assignable_v<Value>);
static_assert(std::is_move_constructible_v<Value>);
want<Value::Kind>(Value::Kind::null);
want<Value::Kind>(Value::Kind::boolean);
want<Value::Kind>(Value::Kind::integer);
want<Value::Kind>(Value::Kind::real);
want<Value::Kind>(Value::Kind::text);
want<Value::Kind>(Value::Kind::list);
want<Value::Kind>(Value::Kind::dict);
want<Value::Kind>(Value::Kind::tensor);
want<Value::Form>(Value::Form::plain);
want<Value::Form>(Value::Form::tuple);
want<Value::Form>(Value::Form::integer_keys);
(void)Value();
(void)Value(arg<std::nullptr_t>());
(void)Value(arg<double>());
(void)Value(arg<const char *>());
(void)Value(arg<std::string>());
(void)Value(arg<List>());
(void)Value(arg<List>(), arg<Form>());
(void)Value(arg<Dict>());
(void)Value(arg<Dict>(), arg<Form>());
(void)Value(arg<const at::Tensor&>());
want<Kind>(arg<const Value&>().kind());
want<Form>(arg<const Value&>().form());
want<bool>(arg<const Value&>().is(arg<Kind>()));
want<bool>(arg<const Value&>().is_null());
want<bool>(arg<const Value&>().is_number());
want<bool>(arg<const Value&>().boolean());
want<int64_t>(arg<const Value&>().integer());
want<double>(arg<const Value&>().real());
want<const std::string&>(arg<const Value&>().text());
want<const List&>(arg<const Value&>().list());
want<const Dict&>(arg<const Value&>().dict());
want<const at::Tensor&>(arg<const Value&>().tensor());
want<const Value&>(arg<const Value&>().at(arg<std::string_view>()));
want<const Value&>(arg<const Value&>().get(arg<std::string_view>()));
want<std::string>(arg<const Value&>().describe());
want<bool>(arg<const Value&>().operator==(arg<const Value&>()));
static_assert(!std::is_abstract_v<UserOfValue>);
}
};
struct UserOfConfig : Config {
explicit UserOfConfig(Tag<0>) : Config() {}
explicit UserOfConfig(Tag<1>) : Config(arg<std::initializer_list<Dict::Item>>()) {}
explicit UserOfConfig(Tag<2>) : Config(arg<std::shared_ptr<ConfigNode>>()) {}
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<Config>);
static_assert(std::is_copy_constructible_v<Config>);
static_assert(std::is_copy_assignable_v<Config>);
static_assert(std::is_move_constructible_v<Config>);
(void)Config();
(void)Config(arg<std::initializer_list<Dict::Item>>());
(void)Config(arg<std::shared_ptr<ConfigNode>>());
want<Config>(Config::from(arg<const Value&>()));
want<Config>(Config::from(arg<const Value&>(), arg<const std::string&>()));
want<Config>(Config::load(arg<const std::filesystem::path&>()));
want<Config>(Config::load(arg<const std::filesystem::path&>(), arg<const std::function<std::string (const std::filesystem::path&)>&>()));
want<Config>(Config::probe());
want<std::string>(arg<const Config&>().choice(arg<std::string_view>(), arg<const std::vector<std::string>&>()));
want<Config>(arg<const Config&>().section(arg<std::string_view>()));
want<bool>(arg<const Config&>().has(arg<std::string_view>()));
want<std::vector<std::string>>(arg<const Config&>().keys());
want<Value>(arg<const Config&>().value());
want<Value>(arg<const Config&>().peek());
want<Value::Kind>(arg<const Config&>().kind());
want<bool>(arg<const Config&>().is_null());
want<bool>(arg<const Config&>().is_probe());
arg<const Config&>().require(arg<bool>(), arg<std::string_view>(), arg<std::string_view>());
arg<const Config&>().fail(arg<std::string_view>());
arg<const Config&>().reject_unread(arg<std::string_view>());
want<std::optional<ConfigError>>(arg<const Config&>().attempt(arg<const std::function<void ()>&>()));
want<OrderedMap<std::string>>(arg<const Config&>().unread_keys());
want<std::string>(arg<const Config&>().where());
want<std::string>(arg<const Config&>().where(arg<std::string_view>()));
want<std::vector<std::filesystem::path>>(arg<const Config&>().source_files());
want<std::filesystem::path>(arg<const Config&>().file());
want<Config>(arg<const Config&>().with(arg<std::string_view>(), arg<const Config&>()));
want<Config>(arg<const Config&>().with_default(arg<std::string_view>(), arg<const Value&>()));
want<Config>(arg<const Config&>().without(arg<std::string_view>()));
want<Config>(arg<const Config&>().with_list(arg<std::string_view>(), arg<const std::vector<Config>&>()));
want<Config>(arg<const Config&>().unread(arg<std::string_view>()));
arg<Config&>().set(arg<std::string_view>(), arg<const Value&>(), arg<const std::string&>());
arg<Config&>().override_with(arg<std::string_view>());
arg<const Config&>().resolve_variables();
want<std::vector<std::string>>(arg<const Config&>().probed_options());
static_assert(!std::is_abstract_v<UserOfConfig>);
}
};
struct UserOfRandom : Random {
explicit UserOfRandom(Tag<0>) : Random(arg<uint64_t>(), arg<uint64_t>(), arg<uint64_t>()) {}
[[gnu::used]] static void use() {
static_assert(std::is_copy_constructible_v<Random>);
static_assert(std::is_copy_assignable_v<Random>);
static_assert(std::is_move_constructible_v<Random>);
static_assert(std::is_same_v<Random::result_type, uint64_t>);
(void)Random(arg<uint64_t>(), arg<uint64_t>(), arg<uint64_t>());
want<uint64_t>(Random::min());
want<uint64_t>(Random::max());
want<uint64_t>(arg<Random&>().operator()());
want<double>(arg<Random&>().uniform());
want<double>(arg<Random&>().uniform(arg<double>(), arg<double>()));
want<bool>(arg<Random&>().chance(arg<double>()));
want<double>(arg<Random&>().normal(arg<double>(), arg<double>()));
static_assert(!std::is_abstract_v<UserOfRandom>);
}
};
struct UserOfDataset : Dataset {
int64_t size() const override { std::abort(); }
Sample get(int64_t, Random&) const override { std::abort(); }
const TensorMap * plain_rows() const override { std::abort(); }
std::vector<std::string> class_names() const override { std::abort(); }
void check_labels(int64_t) const override { std::abort(); }
[[gnu::used]] static void use() {
want<int64_t>(arg<const Dataset&>().size());
want<Sample>(arg<const Dataset&>().get(arg<int64_t>(), arg<Random&>()));
want<const TensorMap *>(arg<const Dataset&>().plain_rows());
want<std::vector<std::string>>(arg<const Dataset&>().class_names());
arg<const Dataset&>().check_labels(arg<int64_t>());
static_assert(!std::is_abstract_v<UserOfDataset>);
}
};
struct UserOfTransform : Transform {
void apply(Sample&, Random&) const override { std::abort(); }
[[gnu::used]] static void use() {
arg<const Transform&>().apply(arg<Sample&>(), arg<Random&>());
static_assert(!std::is_abstract_v<UserOfTransform>);
}
};
struct UserOfLogDiversion : LogDiversion {
explicit UserOfLogDiversion(Tag<0>) : LogDiversion(arg<Receiver>()) {}
[[gnu::used]] static void use() {
static_assert(std::is_same_v<LogDiversion::Receiver, std::function<void (LogLevel, std::string_view)>>);
(void)LogDiversion(arg<Receiver>());
static_assert(!std::is_abstract_v<UserOfLogDiversion>);
}
};
struct UserOfLogFile : LogFile {
explicit UserOfLogFile(Tag<0>) : LogFile(arg<const std::filesystem::path&>()) {}
[[gnu::used]] static void use() {
(void)LogFile(arg<const std::filesystem::path&>());
static_assert(!std::is_abstract_v<UserOfLogFile>);
}
};
struct UserOfMetric : Metric {
void add(const at::Tensor&, const Batch&) override { std::abort(); }
bool needs(std::string_view) const override { std::abort(); }
Scalars finish() override { std::abort(); }
[[gnu::used]] static void use() {
arg<Metric&>().add(arg<const at::Tensor&>(), arg<const Batch&>());
want<bool>(arg<const Metric&>().needs(arg<std::string_view>()));
want<Scalars>(arg<Metric&>().finish());
static_assert(!std::is_abstract_v<UserOfMetric>);
}
};
struct UserOfLayerDepth : LayerDepth {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<LayerDepth>);
static_assert(std::is_copy_constructible_v<LayerDepth>);
static_assert(std::is_copy_assignable_v<LayerDepth>);
static_assert(std::is_move_constructible_v<LayerDepth>);
want<LayerDepth>({arg<int>(), arg<int>()});
want<LayerDepth>({.layer = arg<int>(), .count = arg<int>()});
want<Ref<int>>(arg<LayerDepth&>().layer);
want<Ref<int>>(arg<LayerDepth&>().count);
static_assert(!std::is_abstract_v<UserOfLayerDepth>);
}
};
struct UserOfPretrainedWeights : PretrainedWeights {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<PretrainedWeights>);
static_assert(std::is_copy_constructible_v<PretrainedWeights>);
static_assert(std::is_copy_assignable_v<PretrainedWeights>);
static_assert(std::is_move_constructible_v<PretrainedWeights>);
want<PretrainedWeights>({arg<std::string>(), arg<std::string>(), arg<std::string>(), arg<std::string>()});
want<PretrainedWeights>({.checkpoint = arg<std::string>(), .prefix = arg<std::string>(), .part = arg<std::string>(), .place = arg<std::string>()});
want<Ref<std::string>>(arg<PretrainedWeights&>().checkpoint);
want<Ref<std::string>>(arg<PretrainedWeights&>().prefix);
want<Ref<std::string>>(arg<PretrainedWeights&>().part);
want<Ref<std::string>>(arg<PretrainedWeights&>().place);
static_assert(!std::is_abstract_v<UserOfPretrainedWeights>);
}
};
struct UserOfModel : Model {
Losses loss(const Batch&) override { std::abort(); }
at::Tensor predict(const Batch&) override { std::abort(); }
bool prefers_channels_last() const override { std::abort(); }
std::optional<LayerDepth> layer_depth(const std::string&) const override { std::abort(); }
std::vector<std::string> no_weight_decay(const std::string&) const override { std::abort(); }
std::optional<int64_t> classes() const override { std::abort(); }
std::vector<PretrainedWeights> pretrained() const override { std::abort(); }
void adapt_weights(Dict&) const override { std::abort(); }
[[gnu::used]] static void use() {
want<torch::nn::Module&>(arg<Model&>());
want<Losses>(arg<Model&>().loss(arg<const Batch&>()));
want<at::Tensor>(arg<Model&>().predict(arg<const Batch&>()));
want<bool>(arg<const Model&>().prefers_channels_last());
want<std::optional<LayerDepth>>(arg<const Model&>().layer_depth(arg<const std::string&>()));
want<std::vector<std::string>>(arg<const Model&>().no_weight_decay(arg<const std::string&>()));
want<std::optional<int64_t>>(arg<const Model&>().classes());
want<std::vector<PretrainedWeights>>(arg<const Model&>().pretrained());
arg<const Model&>().adapt_weights(arg<Dict&>());
static_assert(!std::is_abstract_v<UserOfModel>);
}
};
struct UserOfRegistryContext : RegistryContext {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<RegistryContext>);
static_assert(std::is_copy_constructible_v<RegistryContext>);
static_assert(std::is_copy_assignable_v<RegistryContext>);
static_assert(std::is_move_constructible_v<RegistryContext>);
want<RegistryContext>({arg<const Registries *>(), arg<std::string>(), arg<std::vector<std::string>>()});
want<RegistryContext>({.all = arg<const Registries *>(), .origin = arg<std::string>(), .plugins = arg<std::vector<std::string>>()});
want<Ref<const Registries *>>(arg<RegistryContext&>().all);
want<Ref<std::string>>(arg<RegistryContext&>().origin);
want<Ref<std::vector<std::string>>>(arg<RegistryContext&>().plugins);
static_assert(!std::is_abstract_v<UserOfRegistryContext>);
}
};
struct UserOfRegistryHook : Registry<Hook> {
using T = Hook;
explicit UserOfRegistryHook(Tag<1>) : Registry<Hook>(arg<std::string>(), arg<const RegistryContext&>()) {}
[[gnu::used]] static void use() {
static_assert(std::is_copy_constructible_v<Registry<Hook>>);
static_assert(std::is_copy_assignable_v<Registry<Hook>>);
static_assert(std::is_move_constructible_v<Registry<Hook>>);
static_assert(std::is_same_v<Registry<Hook>::Parser, std::function<Builder<T> (const Config&, const Registries&)>>);
(void)Registry<Hook>(arg<std::string>(), arg<const RegistryContext&>());
arg<Registry<Hook>&>().add(arg<const std::string&>(), arg<Parser>());
arg<Registry<Hook>&>().add(arg<const std::string&>(), arg<Parser>(), arg<Replace>());
want<Builder<T>>(arg<const Registry<Hook>&>().prepare(arg<const Config&>()));
want<Builder<T>>(arg<const Registry<Hook>&>().prepare(arg<const Config&>(), arg<std::string_view>()));
want<std::shared_ptr<T>>(arg<const Registry<Hook>&>().build(arg<const Config&>()));
want<std::shared_ptr<T>>(arg<const Registry<Hook>&>().build(arg<const Config&>(), arg<std::string_view>()));
want<const std::string&>(arg<const Registry<Hook>&>().kind());
want<bool>(arg<const Registry<Hook>&>().contains(arg<std::string_view>()));
want<std::vector<std::string>>(arg<const Registry<Hook>&>().names());
want<std::vector<std::string>>(arg<const Registry<Hook>&>().options_of(arg<std::string_view>()));
static_assert(!std::is_abstract_v<UserOfRegistryHook>);
}
};
struct UserOfRegistries : Registries {
explicit UserOfRegistries(Tag<0>) : Registries() {}
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<Registries>);
(void)Registries();
want<Ref<RegistryContext>>(arg<Registries&>().context);
want<Ref<Registry<Hook>>>(arg<Registries&>().hooks);
want<Ref<Registry<RunLength>>>(arg<Registries&>().runners);
want<Ref<Registry<Model>>>(arg<Registries&>().models);
want<Ref<Registry<Backbone>>>(arg<Registries&>().backbones);
want<Ref<Registry<Neck>>>(arg<Registries&>().necks);
want<Ref<Registry<Head>>>(arg<Registries&>().heads);
want<Ref<Registry<Loss>>>(arg<Registries&>().losses);
want<Ref<Registry<Metric>>>(arg<Registries&>().metrics);
want<Ref<Registry<Dataset>>>(arg<Registries&>().datasets);
want<Ref<Registry<Transform>>>(arg<Registries&>().transforms);
want<Ref<Registry<Optimizer>>>(arg<Registries&>().optimizers);
want<Ref<Registry<Grouping>>>(arg<Registries&>().groupings);
want<Ref<Registry<Schedule>>>(arg<Registries&>().schedules);
want<Ref<Registry<Schedule>>>(arg<Registries&>().momentum_schedules);
want<Ref<Registry<ParamScheduler>>>(arg<Registries&>().param_schedulers);
static_assert(!std::is_abstract_v<UserOfRegistries>);
}
};
struct UserOfState : State {
explicit UserOfState(Tag<0>) : State() {}
explicit UserOfState(Tag<1>) : State(arg<Dict>()) {}
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<State>);
static_assert(std::is_copy_constructible_v<State>);
static_assert(std::is_copy_assignable_v<State>);
static_assert(std::is_move_constructible_v<State>);
(void)State();
(void)State(arg<Dict>());
want<bool>(arg<const State&>().is_loading());
want<const Dict&>(arg<const State&>().fields());
static_assert(!std::is_abstract_v<UserOfState>);
}
};
struct UserOfPass : Pass {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<Pass>);
static_assert(std::is_copy_constructible_v<Pass>);
static_assert(std::is_copy_assignable_v<Pass>);
static_assert(std::is_move_constructible_v<Pass>);
want<Pass>({arg<uint64_t>(), arg<int64_t>(), arg<int64_t>(), arg<bool>()});
want<Pass>({.seed = arg<uint64_t>(), .epoch = arg<int64_t>(), .first_batch = arg<int64_t>(), .pin_memory = arg<bool>()});
want<Ref<uint64_t>>(arg<Pass&>().seed);
want<Ref<int64_t>>(arg<Pass&>().epoch);
want<Ref<int64_t>>(arg<Pass&>().first_batch);
want<Ref<bool>>(arg<Pass&>().pin_memory);
static_assert(!std::is_abstract_v<UserOfPass>);
}
};
struct UserOfLoader : Loader {
void split(int, int) override { std::abort(); }
int64_t padding() const override { std::abort(); }
int64_t size() const override { std::abort(); }
void start(const Pass&) override { std::abort(); }
Batch next() override { std::abort(); }
void stop() noexcept override { std::abort(); }
[[gnu::used]] static void use() {
arg<Loader&>().split(arg<int>(), arg<int>());
want<int64_t>(arg<const Loader&>().padding());
want<int64_t>(arg<const Loader&>().size());
arg<Loader&>().start(arg<const Pass&>());
want<Batch>(arg<Loader&>().next());
arg<Loader&>().stop();
static_assert(!std::is_abstract_v<UserOfLoader>);
}
};
struct UserOfLoaderOptions : LoaderOptions {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<LoaderOptions>);
static_assert(std::is_copy_constructible_v<LoaderOptions>);
static_assert(std::is_copy_assignable_v<LoaderOptions>);
static_assert(std::is_move_constructible_v<LoaderOptions>);
want<LoaderOptions>({arg<int64_t>(), arg<int>(), arg<bool>(), arg<bool>(), arg<int>(), arg<bool>(), arg<bool>(), arg<int>(), arg<int64_t>()});
want<LoaderOptions>({.batch_size = arg<int64_t>(), .workers = arg<int>(), .shuffle = arg<bool>(), .drop_last = arg<bool>(), .prefetch_factor = arg<int>(), .pin_memory = arg<bool>(), .endless = arg<bool>(), .repeats = arg<int>(), .length_multiple = arg<int64_t>()});
want<Ref<int64_t>>(arg<LoaderOptions&>().batch_size);
want<Ref<int>>(arg<LoaderOptions&>().workers);
want<Ref<bool>>(arg<LoaderOptions&>().shuffle);
want<Ref<bool>>(arg<LoaderOptions&>().drop_last);
want<Ref<int>>(arg<LoaderOptions&>().prefetch_factor);
want<Ref<bool>>(arg<LoaderOptions&>().pin_memory);
want<Ref<bool>>(arg<LoaderOptions&>().endless);
want<Ref<int>>(arg<LoaderOptions&>().repeats);
want<Ref<int64_t>>(arg<LoaderOptions&>().length_multiple);
static_assert(!std::is_abstract_v<UserOfLoaderOptions>);
}
};
struct UserOfDataLoader {
[[gnu::used]] static void use() {
want<Loader&>(arg<DataLoader&>());
(void)DataLoader(arg<std::shared_ptr<const Dataset>>(), arg<const LoaderOptions&>());
arg<DataLoader&>().split(arg<int>(), arg<int>());
want<int64_t>(arg<const DataLoader&>().padding());
want<int64_t>(arg<const DataLoader&>().size());
arg<DataLoader&>().start(arg<const Pass&>());
want<Batch>(arg<DataLoader&>().next());
arg<DataLoader&>().stop();
static_assert(!std::is_abstract_v<UserOfDataLoader>);
}
};
struct UserOfPipeline {
[[gnu::used]] static void use() {
want<Transform&>(arg<Pipeline&>());
static_assert(std::is_default_constructible_v<Pipeline>);
static_assert(std::is_copy_constructible_v<Pipeline>);
static_assert(std::is_copy_assignable_v<Pipeline>);
static_assert(std::is_move_constructible_v<Pipeline>);
(void)Pipeline();
(void)Pipeline(arg<const Config&>(), arg<const Registries&>());
want<bool>(arg<const Pipeline&>().empty());
arg<const Pipeline&>().apply(arg<Sample&>(), arg<Random&>());
static_assert(!std::is_abstract_v<UserOfPipeline>);
}
};
struct UserOfTensorDataset : TensorDataset {
explicit UserOfTensorDataset(Tag<0>) : TensorDataset(arg<TensorMap>()) {}
explicit UserOfTensorDataset(Tag<1>) : TensorDataset(arg<TensorMap>(), arg<Pipeline>()) {}
int64_t size() const override { std::abort(); }
[[gnu::used]] static void use() {
want<Dataset&>(arg<TensorDataset&>());
static_assert(std::is_copy_constructible_v<TensorDataset>);
static_assert(std::is_copy_assignable_v<TensorDataset>);
static_assert(std::is_move_constructible_v<TensorDataset>);
(void)TensorDataset(arg<TensorMap>());
(void)TensorDataset(arg<TensorMap>(), arg<Pipeline>());
want<int64_t>(arg<const TensorDataset&>().size());
want<Sample>(arg<const TensorDataset&>().get(arg<int64_t>(), arg<Random&>()));
want<const TensorMap *>(arg<const TensorDataset&>().plain_rows());
static_assert(!std::is_abstract_v<UserOfTensorDataset>);
}
};
struct UserOfExampleToBatch : ExampleToBatch {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<ExampleToBatch>);
static_assert(std::is_copy_constructible_v<ExampleToBatch>);
static_assert(std::is_copy_assignable_v<ExampleToBatch>);
static_assert(std::is_move_constructible_v<ExampleToBatch>);
static_assert(!std::is_abstract_v<UserOfExampleToBatch>);
}
};
struct UserOfAtomicFile : AtomicFile {
explicit UserOfAtomicFile(Tag<0>) : AtomicFile(arg<std::filesystem::path>()) {}
[[gnu::used]] static void use() {
(void)AtomicFile(arg<std::filesystem::path>());
arg<AtomicFile&>().write(arg<const void *>(), arg<size_t>());
arg<AtomicFile&>().write(arg<std::string_view>());
arg<AtomicFile&>().commit();
static_assert(!std::is_abstract_v<UserOfAtomicFile>);
}
};
struct UserOfParameter : Parameter {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<Parameter>);
static_assert(std::is_copy_constructible_v<Parameter>);
static_assert(std::is_copy_assignable_v<Parameter>);
static_assert(std::is_move_constructible_v<Parameter>);
want<Parameter>({arg<std::string>(), arg<size_t>(), arg<ModuleKind>(), arg<at::Tensor>(), arg<at::Tensor>(), arg<at::Tensor>(), arg<const World *>()});
want<Parameter>({.name = arg<std::string>(), .index = arg<size_t>(), .kind = arg<ModuleKind>(), .value = arg<at::Tensor>(), .master = arg<at::Tensor>(), .wide_grad = arg<at::Tensor>(), .shard_world = arg<const World *>()});
want<const at::Tensor&>(arg<const Parameter&>().weight());
arg<const Parameter&>().publish();
arg<const Parameter&>().set_weight(arg<const at::Tensor&>());
want<const at::Tensor&>(arg<const Parameter&>().grad());
arg<Parameter&>().set_grad(arg<const at::Tensor&>());
arg<Parameter&>().clear_grad();
arg<Parameter&>().settle_grad(arg<bool>());
arg<Parameter&>().halve(arg<c10::ScalarType>(), arg<bool>());
want<bool>(arg<const Parameter&>().is_half());
want<bool>(arg<const Parameter&>().is_norm());
want<c10::ScalarType>(arg<const Parameter&>().wide_type());
want<bool>(arg<const Parameter&>().is_sharded());
want<at::Tensor>(arg<const Parameter&>().whole(arg<const at::Tensor&>()));
want<at::Tensor>(arg<const Parameter&>().part(arg<const at::Tensor&>()));
want<at::Tensor>(arg<const Parameter&>().for_saving(arg<const at::Tensor&>()));
want<at::Tensor>(arg<const Parameter&>().norm(arg<const at::Tensor&>()));
want<Ref<std::string>>(arg<Parameter&>().name);
want<Ref<size_t>>(arg<Parameter&>().index);
want<Ref<ModuleKind>>(arg<Parameter&>().kind);
want<Ref<at::Tensor>>(arg<Parameter&>().value);
want<Ref<at::Tensor>>(arg<Parameter&>().master);
want<Ref<at::Tensor>>(arg<Parameter&>().wide_grad);
want<Ref<const World *>>(arg<Parameter&>().shard_world);
static_assert(!std::is_abstract_v<UserOfParameter>);
}
};
struct UserOfWeightMismatch : WeightMismatch {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<WeightMismatch>);
static_assert(std::is_copy_constructible_v<WeightMismatch>);
static_assert(std::is_copy_assignable_v<WeightMismatch>);
static_assert(std::is_move_constructible_v<WeightMismatch>);
want<WeightMismatch>({arg<std::vector<std::string>>(), arg<std::vector<std::string>>(), arg<std::vector<std::string>>(), arg<size_t>()});
want<WeightMismatch>({.missing = arg<std::vector<std::string>>(), .unexpected = arg<std::vector<std::string>>(), .misshapen = arg<std::vector<std::string>>(), .matched = arg<size_t>()});
want<bool>(arg<const WeightMismatch&>().empty());
want<std::string>(arg<const WeightMismatch&>().describe());
want<Ref<std::vector<std::string>>>(arg<WeightMismatch&>().missing);
want<Ref<std::vector<std::string>>>(arg<WeightMismatch&>().unexpected);
want<Ref<std::vector<std::string>>>(arg<WeightMismatch&>().misshapen);
want<Ref<size_t>>(arg<WeightMismatch&>().matched);
static_assert(!std::is_abstract_v<UserOfWeightMismatch>);
}
};
struct UserOfParameterTable : ParameterTable {
explicit UserOfParameterTable(Tag<0>) : ParameterTable(arg<Model&>(), arg<c10::Device>(), arg<bool>()) {}
[[gnu::used]] static void use() {
(void)ParameterTable(arg<Model&>(), arg<c10::Device>(), arg<bool>());
arg<ParameterTable&>().begin();
arg<ParameterTable&>().end();
want<size_t>(arg<const ParameterTable&>().size());
want<Parameter&>(arg<ParameterTable&>().at(arg<std::string_view>()));
want<const Parameter *>(arg<const ParameterTable&>().find(arg<std::string_view>()));
want<const TensorMap&>(arg<const ParameterTable&>().buffers());
arg<ParameterTable&>().apply(arg<const Precision&>());
want<Dict>(arg<const ParameterTable&>().state_dict());
want<Dict>(arg<const ParameterTable&>().state_dict_for_saving());
want<WeightMismatch>(arg<const ParameterTable&>().compare(arg<const Dict&>()));
arg<ParameterTable&>().load(arg<const Dict&>());
static_assert(!std::is_abstract_v<UserOfParameterTable>);
}
};
struct UserOfParamState : ParamState {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<ParamState>);
static_assert(std::is_copy_constructible_v<ParamState>);
static_assert(std::is_copy_assignable_v<ParamState>);
static_assert(std::is_move_constructible_v<ParamState>);
want<ParamState>({arg<Parameter *>(), arg<int64_t>(), arg<TensorMap>(), arg<bool>()});
want<ParamState>({.parameter = arg<Parameter *>(), .steps = arg<int64_t>(), .buffers = arg<TensorMap>(), .is_gathered = arg<bool>()});
want<const at::Tensor&>(arg<ParamState&>().buffer(arg<std::string_view>()));
want<Ref<Parameter *>>(arg<ParamState&>().parameter);
want<Ref<int64_t>>(arg<ParamState&>().steps);
want<Ref<TensorMap>>(arg<ParamState&>().buffers);
want<Ref<bool>>(arg<ParamState&>().is_gathered);
static_assert(!std::is_abstract_v<UserOfParamState>);
}
};
struct UserOfParamGroup : ParamGroup {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<ParamGroup>);
static_assert(std::is_copy_constructible_v<ParamGroup>);
static_assert(std::is_copy_assignable_v<ParamGroup>);
static_assert(std::is_move_constructible_v<ParamGroup>);
want<ParamGroup>({arg<std::vector<ParamState>>(), arg<Dict>()});
want<ParamGroup>({.members = arg<std::vector<ParamState>>(), .options = arg<Dict>()});
want<double>(arg<const ParamGroup&>().number(arg<std::string_view>()));
want<bool>(arg<const ParamGroup&>().flag(arg<std::string_view>()));
want<double>(arg<const ParamGroup&>().lr());
arg<ParamGroup&>().set_lr(arg<double>());
want<Ref<std::vector<ParamState>>>(arg<ParamGroup&>().members);
want<Ref<Dict>>(arg<ParamGroup&>().options);
static_assert(!std::is_abstract_v<UserOfParamGroup>);
}
};
struct UserOfObjective : Objective {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<Objective>);
static_assert(std::is_copy_constructible_v<Objective>);
static_assert(std::is_copy_assignable_v<Objective>);
static_assert(std::is_move_constructible_v<Objective>);
want<Objective>({arg<double>(), arg<std::function<double ()>>()});
want<Objective>({.loss = arg<double>(), .evaluate_again = arg<std::function<double ()>>()});
want<Ref<double>>(arg<Objective&>().loss);
want<Ref<std::function<double ()>>>(arg<Objective&>().evaluate_again);
static_assert(!std::is_abstract_v<UserOfObjective>);
}
};
struct UserOfOptimizer : Optimizer {
explicit UserOfOptimizer(Tag<0>) : Optimizer(arg<Dict>()) {}
void adopt(ParameterTable&) override { std::abort(); }
void step() override { std::abort(); }
void set_objective(const Objective&) override { std::abort(); }
bool can_update_shards() const override { std::abort(); }
Value state_dict() override { std::abort(); }
void load_state_dict(const Value&, const Value&) override { std::abort(); }
std::optional<kernels::Rule> fused_rule(ParamState&, const ParamGroup&) override { std::abort(); }
void update(const at::Tensor&, const at::Tensor&, ParamState&, const ParamGroup&) override { std::abort(); }
[[gnu::used]] static void use() {
want<const Dict&>(arg<const Optimizer&>().defaults());
want<std::vector<ParamGroup>&>(arg<Optimizer&>().groups());
want<const std::vector<ParamGroup>&>(arg<const Optimizer&>().groups());
arg<Optimizer&>().set_groups(arg<std::vector<ParamGroup>>());
arg<Optimizer&>().adopt(arg<ParameterTable&>());
arg<Optimizer&>().step();
arg<Optimizer&>().zero_grad();
arg<Optimizer&>().set_objective(arg<const Objective&>());
want<bool>(arg<const Optimizer&>().can_update_shards());
want<Value>(arg<Optimizer&>().state_dict());
want<Value>(arg<const Optimizer&>().configuration());
want<const Dict&>(arg<const Optimizer&>().configuration(arg<size_t>()));
arg<Optimizer&>().load_state_dict(arg<const Value&>(), arg<const Value&>());
want<std::optional<kernels::Rule>>(arg<Optimizer&>().fused_rule(arg<ParamState&>(), arg<const ParamGroup&>()));
arg<UserOfOptimizer&>().Optimizer::restore_options(arg<size_t>(), arg<const Value&>(), arg<const Value&>());
static_assert(!std::is_abstract_v<UserOfOptimizer>);
}
};
struct UserOfGradClip : GradClip {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<GradClip>);
static_assert(std::is_copy_constructible_v<GradClip>);
static_assert(std::is_copy_assignable_v<GradClip>);
static_assert(std::is_move_constructible_v<GradClip>);
want<GradClip>({arg<double>(), arg<double>(), arg<bool>()});
want<GradClip>({.max_norm = arg<double>(), .norm_type = arg<double>(), .is_by_value = arg<bool>()});
want<Ref<double>>(arg<GradClip&>().max_norm);
want<Ref<double>>(arg<GradClip&>().norm_type);
want<Ref<bool>>(arg<GradClip&>().is_by_value);
static_assert(!std::is_abstract_v<UserOfGradClip>);
}
};
struct UserOfUpdateRequest : UpdateRequest {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<UpdateRequest>);
static_assert(std::is_copy_constructible_v<UpdateRequest>);
static_assert(std::is_copy_assignable_v<UpdateRequest>);
static_assert(std::is_move_constructible_v<UpdateRequest>);
want<UpdateRequest>({arg<double>(), arg<std::vector<double>>(), arg<std::optional<GradClip>>(), arg<std::function<void ()>>(), arg<const World *>()});
want<UpdateRequest>({.loss_scale = arg<double>(), .multipliers = arg<std::vector<double>>(), .clip = arg<std::optional<GradClip>>(), .on_gradients = arg<std::function<void ()>>(), .world = arg<const World *>()});
want<Ref<double>>(arg<UpdateRequest&>().loss_scale);
want<Ref<std::vector<double>>>(arg<UpdateRequest&>().multipliers);
want<Ref<std::optional<GradClip>>>(arg<UpdateRequest&>().clip);
want<Ref<std::function<void ()>>>(arg<UpdateRequest&>().on_gradients);
want<Ref<const World *>>(arg<UpdateRequest&>().world);
static_assert(!std::is_abstract_v<UserOfUpdateRequest>);
}
};
struct UserOfUpdateResult : UpdateResult {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<UpdateResult>);
static_assert(std::is_copy_constructible_v<UpdateResult>);
static_assert(std::is_copy_assignable_v<UpdateResult>);
static_assert(std::is_move_constructible_v<UpdateResult>);
want<UpdateResult>({arg<bool>(), arg<double>(), arg<bool>()});
want<UpdateResult>({.is_applied = arg<bool>(), .grad_norm = arg<double>(), .is_fused = arg<bool>()});
want<Ref<bool>>(arg<UpdateResult&>().is_applied);
want<Ref<double>>(arg<UpdateResult&>().grad_norm);
want<Ref<bool>>(arg<UpdateResult&>().is_fused);
static_assert(!std::is_abstract_v<UserOfUpdateResult>);
}
};
struct UserOfUpdater : Updater {
explicit UserOfUpdater(Tag<0>) : Updater() {}
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<Updater>);
(void)Updater();
want<UpdateResult>(arg<Updater&>().update(arg<const std::vector<Optimizer *>&>(), arg<const UpdateRequest&>()));
static_assert(!std::is_abstract_v<UserOfUpdater>);
}
};
struct UserOfParallelOptions : ParallelOptions {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<ParallelOptions>);
static_assert(std::is_copy_constructible_v<ParallelOptions>);
static_assert(std::is_copy_assignable_v<ParallelOptions>);
static_assert(std::is_move_constructible_v<ParallelOptions>);
want<ParallelOptions>({arg<Sharding>(), arg<bool>(), arg<bool>(), arg<double>(), arg<bool>(), arg<bool>(), arg<bool>()});
want<ParallelOptions>({.sharding = arg<Sharding>(), .cpu_offload = arg<bool>(), .find_unused_parameters = arg<bool>(), .bucket_mb = arg<double>(), .broadcast_buffers = arg<bool>(), .sync_bn = arg<bool>(), .diff_seed = arg<bool>()});
want<Ref<Sharding>>(arg<ParallelOptions&>().sharding);
want<Ref<bool>>(arg<ParallelOptions&>().cpu_offload);
want<Ref<bool>>(arg<ParallelOptions&>().find_unused_parameters);
want<Ref<double>>(arg<ParallelOptions&>().bucket_mb);
want<Ref<bool>>(arg<ParallelOptions&>().broadcast_buffers);
want<Ref<bool>>(arg<ParallelOptions&>().sync_bn);
want<Ref<bool>>(arg<ParallelOptions&>().diff_seed);
static_assert(!std::is_abstract_v<UserOfParallelOptions>);
}
};
struct UserOfStrategy : Strategy {
std::string describe() const override { std::abort(); }
void defer_reduction(bool) override { std::abort(); }
bool set_bucket_size(double) override { std::abort(); }
void gather_parameters() override { std::abort(); }
void before_forward() override { std::abort(); }
void after_forward() override { std::abort(); }
void expect_backward(const std::vector<at::Tensor>&) override { std::abort(); }
void release_parameters() override { std::abort(); }
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<Strategy>);
static_assert(std::is_copy_constructible_v<Strategy>);
static_assert(std::is_copy_assignable_v<Strategy>);
static_assert(std::is_move_constructible_v<Strategy>);
want<std::string>(arg<const Strategy&>().describe());
arg<Strategy&>().defer_reduction(arg<bool>());
want<bool>(arg<Strategy&>().set_bucket_size(arg<double>()));
arg<Strategy&>().gather_parameters();
arg<Strategy&>().before_forward();
arg<Strategy&>().after_forward();
arg<Strategy&>().expect_backward(arg<const std::vector<at::Tensor>&>());
arg<Strategy&>().release_parameters();
static_assert(!std::is_abstract_v<UserOfStrategy>);
}
};
struct UserOfMembership : Membership {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<Membership>);
static_assert(std::is_copy_constructible_v<Membership>);
static_assert(std::is_copy_assignable_v<Membership>);
static_assert(std::is_move_constructible_v<Membership>);
want<Membership>({arg<int>(), arg<int>(), arg<int>(), arg<int>(), arg<std::string>(), arg<int>(), arg<bool>()});
want<Membership>({.rank = arg<int>(), .size = arg<int>(), .local_rank = arg<int>(), .local_size = arg<int>(), .host = arg<std::string>(), .port = arg<int>(), .launcher_serves_store = arg<bool>()});
want<std::optional<Membership>>(Membership::from_environment(arg<Launcher>()));
want<std::optional<Membership>>(Membership::from_environment(arg<Launcher>(), arg<int>()));
want<const int>(Membership::kDefaultPort);
want<Ref<int>>(arg<Membership&>().rank);
want<Ref<int>>(arg<Membership&>().size);
want<Ref<int>>(arg<Membership&>().local_rank);
want<Ref<int>>(arg<Membership&>().local_size);
want<Ref<std::string>>(arg<Membership&>().host);
want<Ref<int>>(arg<Membership&>().port);
want<Ref<bool>>(arg<Membership&>().launcher_serves_store);
static_assert(!std::is_abstract_v<UserOfMembership>);
}
};
struct UserOfWorldOptions : WorldOptions {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<WorldOptions>);
static_assert(std::is_copy_constructible_v<WorldOptions>);
static_assert(std::is_copy_assignable_v<WorldOptions>);
static_assert(std::is_move_constructible_v<WorldOptions>);
want<WorldOptions>({arg<std::string>(), arg<bool>(), arg<std::chrono::duration<double>>(), arg<std::chrono::duration<double>>()});
want<WorldOptions>({.device = arg<std::string>(), .uses_nccl = arg<bool>(), .timeout = arg<std::chrono::duration<double>>(), .heartbeat_timeout = arg<std::chrono::duration<double>>()});
want<Ref<std::string>>(arg<WorldOptions&>().device);
want<Ref<bool>>(arg<WorldOptions&>().uses_nccl);
want<Ref<std::chrono::duration<double>>>(arg<WorldOptions&>().timeout);
want<Ref<std::chrono::duration<double>>>(arg<WorldOptions&>().heartbeat_timeout);
static_assert(!std::is_abstract_v<UserOfWorldOptions>);
}
};
struct UserOfWorld : World {
explicit UserOfWorld(Tag<0>) : World() {}
explicit UserOfWorld(Tag<1>) : World(arg<const Membership&>()) {}
explicit UserOfWorld(Tag<2>) : World(arg<const Membership&>(), arg<const WorldOptions&>()) {}
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<World>);
(void)World();
(void)World(arg<const Membership&>());
(void)World(arg<const Membership&>(), arg<const WorldOptions&>());
want<int>(arg<const World&>().rank());
want<int>(arg<const World&>().size());
want<int>(arg<const World&>().local_rank());
want<bool>(arg<const World&>().is_launched());
want<std::string>(arg<const World&>().backend());
arg<const World&>().all_reduce(arg<const at::Tensor&>());
arg<const World&>().all_reduce(arg<const at::Tensor&>(), arg<Reduction>());
arg<const World&>().broadcast(arg<const std::vector<at::Tensor>&>());
want<std::string>(arg<const World&>().broadcast(arg<const std::string&>()));
want<std::vector<at::Tensor>>(arg<const World&>().all_gather(arg<const at::Tensor&>()));
want<std::vector<std::string>>(arg<const World&>().all_gather(arg<const std::string&>()));
want<std::vector<std::vector<double>>>(arg<const World&>().all_gather(arg<const std::vector<double>&>()));
want<bool>(arg<const World&>().any(arg<bool>()));
arg<const World&>().barrier();
want<std::exception_ptr>(arg<World&>().report_failure(arg<const std::exception_ptr&>()));
want<const Groups&>(arg<const World&>().groups());
static_assert(!std::is_abstract_v<UserOfWorld>);
}
};
struct UserOfCheckpoint : Checkpoint {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<Checkpoint>);
static_assert(std::is_copy_constructible_v<Checkpoint>);
static_assert(std::is_copy_assignable_v<Checkpoint>);
static_assert(std::is_move_constructible_v<Checkpoint>);
want<Checkpoint>({arg<Dict>(), arg<Dict>(), arg<Value>(), arg<Dict>()});
want<Checkpoint>({.meta = arg<Dict>(), .state_dict = arg<Dict>(), .optimizer = arg<Value>(), .other = arg<Dict>()});
want<Checkpoint>(Checkpoint::read(arg<const std::filesystem::path&>()));
want<Value>(arg<const Checkpoint&>().to_value());
want<Ref<Dict>>(arg<Checkpoint&>().meta);
want<Ref<Dict>>(arg<Checkpoint&>().state_dict);
want<Ref<Value>>(arg<Checkpoint&>().optimizer);
want<Ref<Dict>>(arg<Checkpoint&>().other);
static_assert(!std::is_abstract_v<UserOfCheckpoint>);
}
};
struct UserOfCheckpointRequest : CheckpointRequest {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<CheckpointRequest>);
static_assert(std::is_copy_constructible_v<CheckpointRequest>);
static_assert(std::is_copy_assignable_v<CheckpointRequest>);
static_assert(std::is_move_constructible_v<CheckpointRequest>);
want<CheckpointRequest>({arg<std::filesystem::path>(), arg<bool>(), arg<bool>(), arg<std::function<void ()>>()});
want<CheckpointRequest>({.file = arg<std::filesystem::path>(), .save_optimizer = arg<bool>(), .is_latest = arg<bool>(), .on_written = arg<std::function<void ()>>()});
want<Ref<std::filesystem::path>>(arg<CheckpointRequest&>().file);
want<Ref<bool>>(arg<CheckpointRequest&>().save_optimizer);
want<Ref<bool>>(arg<CheckpointRequest&>().is_latest);
want<Ref<std::function<void ()>>>(arg<CheckpointRequest&>().on_written);
static_assert(!std::is_abstract_v<UserOfCheckpointRequest>);
}
};
struct UserOfLogBuffer : LogBuffer {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<LogBuffer>);
static_assert(std::is_copy_constructible_v<LogBuffer>);
static_assert(std::is_copy_assignable_v<LogBuffer>);
static_assert(std::is_move_constructible_v<LogBuffer>);
want<std::shared_ptr<Window>>(arg<LogBuffer&>().open_window());
arg<LogBuffer&>().update(arg<std::string_view>(), arg<double>());
arg<LogBuffer&>().update(arg<std::string_view>(), arg<double>(), arg<double>());
arg<LogBuffer&>().set(arg<std::string_view>(), arg<double>());
arg<LogBuffer&>().add_to_last(arg<std::string_view>(), arg<double>());
want<const Scalars&>(arg<const LogBuffer&>().latest());
static_assert(!std::is_abstract_v<UserOfLogBuffer>);
}
};
struct UserOfLogBufferWindow : LogBuffer::Window {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<LogBuffer::Window>);
static_assert(std::is_copy_constructible_v<LogBuffer::Window>);
static_assert(std::is_copy_assignable_v<LogBuffer::Window>);
static_assert(std::is_move_constructible_v<LogBuffer::Window>);
want<Scalars>(arg<LogBuffer::Window&>().take());
want<Scalars>(arg<LogBuffer::Window&>().take(arg<const World&>()));
static_assert(!std::is_abstract_v<UserOfLogBufferWindow>);
}
};
struct UserOfPriority : Priority {
explicit UserOfPriority(Tag<0>) : Priority(arg<Level>()) {}
explicit UserOfPriority(Tag<1>) : Priority(arg<int>()) {}
explicit UserOfPriority(Tag<2>) : Priority(arg<const char *>()) {}
[[gnu::used]] static void use() {
static_assert(std::is_copy_constructible_v<Priority>);
static_assert(std::is_copy_assignable_v<Priority>);
static_assert(std::is_move_constructible_v<Priority>);
want<Priority::Level>(Priority::Level::HIGHEST);
want<Priority::Level>(Priority::Level::VERY_HIGH);
want<Priority::Level>(Priority::Level::HIGH);
want<Priority::Level>(Priority::Level::ABOVE_NORMAL);
want<Priority::Level>(Priority::Level::NORMAL);
want<Priority::Level>(Priority::Level::BELOW_NORMAL);
want<Priority::Level>(Priority::Level::LOW);
want<Priority::Level>(Priority::Level::VERY_LOW);
want<Priority::Level>(Priority::Level::LOWEST);
(void)Priority(arg<Level>());
(void)Priority(arg<int>());
(void)Priority(arg<const char *>());
want<Priority>(Priority::from(arg<const Config&>()));
want<int>(arg<const Priority&>().value());
want<std::string>(arg<const Priority&>().name());
static_assert(!std::is_abstract_v<UserOfPriority>);
}
};
struct UserOfRunLength : RunLength {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<RunLength>);
static_assert(std::is_copy_constructible_v<RunLength>);
static_assert(std::is_copy_assignable_v<RunLength>);
static_assert(std::is_move_constructible_v<RunLength>);
want<RunLength>({arg<int64_t>(), arg<bool>()});
want<RunLength>({.count = arg<int64_t>(), .by_epoch = arg<bool>()});
want<RunLength>(RunLength::epochs(arg<int64_t>()));
want<RunLength>(RunLength::iters(arg<int64_t>()));
want<Ref<int64_t>>(arg<RunLength&>().count);
want<Ref<bool>>(arg<RunLength&>().by_epoch);
static_assert(!std::is_abstract_v<UserOfRunLength>);
}
};
struct UserOfRunnerOptions : RunnerOptions {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<RunnerOptions>);
static_assert(std::is_copy_constructible_v<RunnerOptions>);
static_assert(std::is_copy_assignable_v<RunnerOptions>);
static_assert(std::is_move_constructible_v<RunnerOptions>);
want<RunnerOptions>({arg<RunLength>(), arg<std::filesystem::path>(), arg<std::string>(), arg<std::optional<uint64_t>>(), arg<std::optional<bool>>(), arg<bool>(), arg<Value>(), arg<std::shared_ptr<World>>(), arg<ParallelOptions>()});
want<RunnerOptions>({.length = arg<RunLength>(), .work_dir = arg<std::filesystem::path>(), .device = arg<std::string>(), .seed = arg<std::optional<uint64_t>>(), .channels_last = arg<std::optional<bool>>(), .keep_freed_memory = arg<bool>(), .config = arg<Value>(), .world = arg<std::shared_ptr<World>>(), .parallel = arg<ParallelOptions>()});
want<Ref<RunLength>>(arg<RunnerOptions&>().length);
want<Ref<std::filesystem::path>>(arg<RunnerOptions&>().work_dir);
want<Ref<std::string>>(arg<RunnerOptions&>().device);
want<Ref<std::optional<uint64_t>>>(arg<RunnerOptions&>().seed);
want<Ref<std::optional<bool>>>(arg<RunnerOptions&>().channels_last);
want<Ref<bool>>(arg<RunnerOptions&>().keep_freed_memory);
want<Ref<Value>>(arg<RunnerOptions&>().config);
want<Ref<std::shared_ptr<World>>>(arg<RunnerOptions&>().world);
want<Ref<ParallelOptions>>(arg<RunnerOptions&>().parallel);
static_assert(!std::is_abstract_v<UserOfRunnerOptions>);
}
};
struct UserOfPhase : Phase {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<Phase>);
static_assert(std::is_copy_constructible_v<Phase>);
static_assert(std::is_copy_assignable_v<Phase>);
static_assert(std::is_move_constructible_v<Phase>);
want<Phase>({arg<Mode>(), arg<int64_t>(), arg<std::shared_ptr<Loader>>()});
want<Phase>({.mode = arg<Mode>(), .count = arg<int64_t>(), .loader = arg<std::shared_ptr<Loader>>()});
want<Ref<Mode>>(arg<Phase&>().mode);
want<Ref<int64_t>>(arg<Phase&>().count);
want<Ref<std::shared_ptr<Loader>>>(arg<Phase&>().loader);
static_assert(!std::is_abstract_v<UserOfPhase>);
}
};
struct UserOfUpdateReport : UpdateReport {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<UpdateReport>);
static_assert(std::is_copy_constructible_v<UpdateReport>);
static_assert(std::is_copy_assignable_v<UpdateReport>);
static_assert(std::is_move_constructible_v<UpdateReport>);
want<UpdateReport>({arg<Skip>(), arg<double>(), arg<double>(), arg<int64_t>()});
want<UpdateReport>({.skip = arg<Skip>(), .grad_norm = arg<double>(), .loss_scale = arg<double>(), .skipped_in_a_row = arg<int64_t>()});
want<bool>(arg<const UpdateReport&>().skipped());
want<std::string>(arg<const UpdateReport&>().reason());
want<Ref<Skip>>(arg<UpdateReport&>().skip);
want<Ref<double>>(arg<UpdateReport&>().grad_norm);
want<Ref<double>>(arg<UpdateReport&>().loss_scale);
want<Ref<int64_t>>(arg<UpdateReport&>().skipped_in_a_row);
static_assert(!std::is_abstract_v<UserOfUpdateReport>);
}
};
struct UserOfSpan : Span {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<Span>);
static_assert(std::is_copy_constructible_v<Span>);
static_assert(std::is_copy_assignable_v<Span>);
static_assert(std::is_move_constructible_v<Span>);
want<Span>({arg<std::string>(), arg<std::string>(), arg<Clock::time_point>(), arg<Clock::time_point>()});
want<Span>({.name = arg<std::string>(), .category = arg<std::string>(), .begin = arg<Clock::time_point>(), .end = arg<Clock::time_point>()});
static_assert(std::is_same_v<Span::Clock, std::chrono::steady_clock>);
want<Ref<std::string>>(arg<Span&>().name);
want<Ref<std::string>>(arg<Span&>().category);
want<Ref<Clock::time_point>>(arg<Span&>().begin);
want<Ref<Clock::time_point>>(arg<Span&>().end);
static_assert(!std::is_abstract_v<UserOfSpan>);
}
};
struct UserOfHookHandle : HookHandle {
explicit UserOfHookHandle(Tag<0>) : HookHandle() {}
explicit UserOfHookHandle(Tag<1>) : HookHandle(arg<std::function<void ()>>()) {}
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<HookHandle>);
static_assert(std::is_copy_constructible_v<HookHandle>);
static_assert(std::is_copy_assignable_v<HookHandle>);
static_assert(std::is_move_constructible_v<HookHandle>);
(void)HookHandle();
(void)HookHandle(arg<std::function<void ()>>());
arg<const HookHandle&>().remove();
static_assert(!std::is_abstract_v<UserOfHookHandle>);
}
};
struct UserOfRunner : Runner {
explicit UserOfRunner(Tag<0>) : Runner(arg<std::shared_ptr<Model>>(), arg<RunnerOptions>()) {}
[[gnu::used]] static void use() {
(void)Runner(arg<std::shared_ptr<Model>>(), arg<RunnerOptions>());
arg<Runner&>().add_optimizer(arg<std::shared_ptr<Optimizer>>());
arg<Runner&>().add_optimizer(arg<std::shared_ptr<Optimizer>>(), arg<const std::string&>());
want<HookHandle>(arg<Runner&>().register_hook(arg<std::shared_ptr<Hook>>()));
want<HookHandle>(arg<Runner&>().register_hook(arg<std::shared_ptr<Hook>>(), arg<std::optional<Priority>>()));
want<HookHandle>(arg<Runner&>().register_hook(arg<std::shared_ptr<Hook>>(), arg<std::optional<Priority>>(), arg<std::string>()));
want<HookHandle>(arg<Runner&>().on(arg<Event>(), arg<Priority>(), arg<std::function<void (Runner&)>>()));
arg<Runner&>().set_precision(arg<const Precision&>());
arg<Runner&>().set_checkpoint_dir(arg<const std::filesystem::path&>());
arg<Runner&>().set_meta(arg<const std::string&>(), arg<const Value&>());
arg<Runner&>().load_pretrained();
want<Dict>(arg<Runner&>().load_weights(arg<const std::filesystem::path&>()));
want<Dict>(arg<Runner&>().load_weights(arg<const std::filesystem::path&>(), arg<MissingWeights>()));
arg<Runner&>().resume(arg<const std::filesystem::path&>());
want<bool>(arg<Runner&>().auto_resume());
arg<Runner&>().run(arg<std::shared_ptr<Loader>>());
arg<Runner&>().run(arg<std::vector<Phase>>());
want<Scalars>(arg<Runner&>().evaluate(arg<Loader&>()));
want<Scalars>(arg<Runner&>().evaluate(arg<Loader&>(), arg<const std::vector<std::shared_ptr<Metric>>&>()));
want<at::Tensor>(arg<Runner&>().predict(arg<OrderedMap<at::Tensor>>()));
arg<Runner&>().rehearse(arg<const std::function<bool ()>&>());
want<int64_t>(arg<const Runner&>().epoch());
want<int64_t>(arg<const Runner&>().iter());
want<int64_t>(arg<const Runner&>().inner_iter());
want<int64_t>(arg<const Runner&>().epoch_length());
want<int64_t>(arg<const Runner&>().max_epochs());
want<int64_t>(arg<const Runner&>().max_iters());
want<bool>(arg<const Runner&>().is_epoch_based());
want<Mode>(arg<const Runner&>().mode());
want<int>(arg<const Runner&>().rank());
want<int>(arg<const Runner&>().world_size());
want<uint64_t>(arg<const Runner&>().seed());
want<std::string>(arg<const Runner&>().position());
want<std::string>(arg<const Runner&>().checkpoint_name());
want<const std::filesystem::path&>(arg<const Runner&>().work_dir());
want<const std::filesystem::path&>(arg<const Runner&>().checkpoint_dir());
want<const std::string&>(arg<const Runner&>().timestamp());
want<const Value&>(arg<const Runner&>().config());
want<std::string>(arg<const Runner&>().describe_hooks());
want<Model&>(arg<Runner&>().model());
want<c10::Device>(arg<const Runner&>().device());
want<const Precision&>(arg<const Runner&>().precision());
want<ParameterTable&>(arg<Runner&>().parameters());
want<const World&>(arg<const Runner&>().world());
want<Strategy&>(arg<Runner&>().strategy());
want<at::Tensor>(arg<Runner&>().gradient(arg<std::string_view>()));
want<OrderedMap<at::Tensor>&>(arg<Runner&>().batch());
want<Outputs&>(arg<Runner&>().outputs());
want<Optimizer&>(arg<Runner&>().optimizer());
want<Optimizer&>(arg<Runner&>().optimizer(arg<std::string_view>()));
want<const OrderedMap<std::shared_ptr<Optimizer>>&>(arg<const Runner&>().optimizers());
want<double>(arg<const Runner&>().loss());
want<const Scalars&>(arg<const Runner&>().metrics());
want<const UpdateReport&>(arg<const Runner&>().last_update());
want<Checkpoint&>(arg<Runner&>().checkpoint());
want<std::exception_ptr>(arg<const Runner&>().error());
want<const std::optional<std::string>&>(arg<const Runner&>().stop_reason());
want<bool>(arg<const Runner&>().has_unsaved_progress());
want<std::vector<double>>(arg<const Runner&>().current_lr());
want<std::vector<double>>(arg<const Runner&>().current_lr(arg<std::string_view>()));
arg<Runner&>().set_lr(arg<const std::vector<double>&>());
arg<Runner&>().set_lr(arg<const std::vector<double>&>(), arg<std::string_view>());
arg<Runner&>().set_lr(arg<double>());
arg<Runner&>().set_lr(arg<double>(), arg<std::string_view>());
arg<Runner&>().add_loss(arg<const std::string&>(), arg<const at::Tensor&>());
arg<Runner&>().log_scalar(arg<std::string_view>(), arg<double>());
want<LogBuffer&>(arg<Runner&>().log_buffer());
arg<Runner&>().request_stop(arg<const std::string&>());
arg<Runner&>().request_checkpoint();
arg<Runner&>().request_checkpoint(arg<CheckpointRequest>());
arg<Runner&>().trace(arg<std::function<void (const Span&)>>());
arg<const Runner&>().release_cached_memory();
arg<Runner&>().forward();
arg<Runner&>().emit(arg<Event>());
want<bool>(arg<const Runner&>().has_listeners(arg<Event>()));
want<bool>(arg<const Runner&>().is_emitting(arg<Event>()));
arg<Runner&>().report_update(arg<const UpdateReport&>());
static_assert(!std::is_abstract_v<UserOfRunner>);
}
};
struct UserOfHook : Hook {
Priority default_priority() const override { std::abort(); }
void on_register(Runner&) override { std::abort(); }
void serialize(State&) override { std::abort(); }
void before_run(Runner&) override { std::abort(); }
void after_run(Runner&) override { std::abort(); }
void before_epoch(Runner&) override { std::abort(); }
void after_epoch(Runner&) override { std::abort(); }
void before_iter(Runner&) override { std::abort(); }
void after_iter(Runner&) override { std::abort(); }
void before_train_epoch(Runner&) override { std::abort(); }
void after_train_epoch(Runner&) override { std::abort(); }
void before_train_iter(Runner&) override { std::abort(); }
void after_train_iter(Runner&) override { std::abort(); }
void before_val_epoch(Runner&) override { std::abort(); }
void after_val_epoch(Runner&) override { std::abort(); }
void before_val_iter(Runner&) override { std::abort(); }
void after_val_iter(Runner&) override { std::abort(); }
void before_backward(Runner&) override { std::abort(); }
void before_optimizer_step(Runner&) override { std::abort(); }
void after_optimizer_step(Runner&) override { std::abort(); }
void before_save_checkpoint(Runner&) override { std::abort(); }
void after_load_checkpoint(Runner&) override { std::abort(); }
void on_exception(Runner&) override { std::abort(); }
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<Hook>);
static_assert(std::is_copy_constructible_v<Hook>);
static_assert(std::is_copy_assignable_v<Hook>);
static_assert(std::is_move_constructible_v<Hook>);
want<Priority>(arg<const Hook&>().default_priority());
arg<Hook&>().on_register(arg<Runner&>());
arg<Hook&>().serialize(arg<State&>());
arg<Hook&>().before_run(arg<Runner&>());
arg<Hook&>().after_run(arg<Runner&>());
arg<Hook&>().before_epoch(arg<Runner&>());
arg<Hook&>().after_epoch(arg<Runner&>());
arg<Hook&>().before_iter(arg<Runner&>());
arg<Hook&>().after_iter(arg<Runner&>());
arg<Hook&>().before_train_epoch(arg<Runner&>());
arg<Hook&>().after_train_epoch(arg<Runner&>());
arg<Hook&>().before_train_iter(arg<Runner&>());
arg<Hook&>().after_train_iter(arg<Runner&>());
arg<Hook&>().before_val_epoch(arg<Runner&>());
arg<Hook&>().after_val_epoch(arg<Runner&>());
arg<Hook&>().before_val_iter(arg<Runner&>());
arg<Hook&>().after_val_iter(arg<Runner&>());
arg<Hook&>().before_backward(arg<Runner&>());
arg<Hook&>().before_optimizer_step(arg<Runner&>());
arg<Hook&>().after_optimizer_step(arg<Runner&>());
arg<Hook&>().before_save_checkpoint(arg<Runner&>());
arg<Hook&>().after_load_checkpoint(arg<Runner&>());
arg<Hook&>().on_exception(arg<Runner&>());
want<bool>(Hook::every_n_epochs(arg<const Runner&>(), arg<int64_t>()));
want<bool>(Hook::every_n_iters(arg<const Runner&>(), arg<int64_t>()));
want<bool>(Hook::every_n_inner_iters(arg<const Runner&>(), arg<int64_t>()));
want<bool>(Hook::end_of_epoch(arg<const Runner&>()));
want<bool>(Hook::is_last_epoch(arg<const Runner&>()));
want<bool>(Hook::is_last_iter(arg<const Runner&>()));
static_assert(!std::is_abstract_v<UserOfHook>);
}
};
struct UserOfOptimizerHook : OptimizerHook {
explicit UserOfOptimizerHook(Tag<0>) : OptimizerHook() {}
explicit UserOfOptimizerHook(Tag<1>) : OptimizerHook(arg<const Config&>()) {}
Priority default_priority() const override { std::abort(); }
void on_register(Runner&) override { std::abort(); }
void serialize(State&) override { std::abort(); }
void before_train_iter(Runner&) override { std::abort(); }
void after_train_iter(Runner&) override { std::abort(); }
void after_run(Runner&) override { std::abort(); }
bool should_update(Runner&) override { std::abort(); }
void backward(Runner&, double) override { std::abort(); }
void filter_gradients(Runner&) override { std::abort(); }
UpdateReport step(Runner&) override { std::abort(); }
std::optional<double> loss_scale() const override { std::abort(); }
[[gnu::used]] static void use() {
want<Hook&>(arg<OptimizerHook&>());
static_assert(std::is_default_constructible_v<OptimizerHook>);
(void)OptimizerHook();
(void)OptimizerHook(arg<const Config&>());
want<Priority>(arg<const OptimizerHook&>().default_priority());
arg<OptimizerHook&>().on_register(arg<Runner&>());
arg<OptimizerHook&>().serialize(arg<State&>());
arg<OptimizerHook&>().before_train_iter(arg<Runner&>());
arg<OptimizerHook&>().after_train_iter(arg<Runner&>());
arg<OptimizerHook&>().after_run(arg<Runner&>());
want<std::string>(arg<const OptimizerHook&>().describe_keys());
want<bool>(arg<UserOfOptimizerHook&>().OptimizerHook::should_update(arg<Runner&>()));
arg<UserOfOptimizerHook&>().OptimizerHook::backward(arg<Runner&>(), arg<double>());
arg<UserOfOptimizerHook&>().OptimizerHook::filter_gradients(arg<Runner&>());
want<UpdateReport>(arg<UserOfOptimizerHook&>().OptimizerHook::step(arg<Runner&>()));
want<std::optional<double>>(arg<const UserOfOptimizerHook&>().OptimizerHook::loss_scale());
static_assert(!std::is_abstract_v<UserOfOptimizerHook>);
}
};
struct UserOfLossScaler : LossScaler {
explicit UserOfLossScaler(Tag<0>) : LossScaler(arg<const Config&>()) {}
explicit UserOfLossScaler(Tag<1>) : LossScaler(arg<const Config&>(), arg<float>()) {}
[[gnu::used]] static void use() {
static_assert(std::is_copy_constructible_v<LossScaler>);
static_assert(std::is_copy_assignable_v<LossScaler>);
static_assert(std::is_move_constructible_v<LossScaler>);
(void)LossScaler(arg<const Config&>());
(void)LossScaler(arg<const Config&>(), arg<float>());
want<double>(arg<const LossScaler&>().scale());
want<bool>(arg<const LossScaler&>().is_dynamic());
arg<LossScaler&>().update(arg<bool>());
want<Dict>(arg<const LossScaler&>().state_dict());
arg<LossScaler&>().load_state_dict(arg<const Value&>());
static_assert(!std::is_abstract_v<UserOfLossScaler>);
}
};
struct UserOfPrecision : Precision {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<Precision>);
static_assert(std::is_copy_constructible_v<Precision>);
static_assert(std::is_copy_assignable_v<Precision>);
static_assert(std::is_move_constructible_v<Precision>);
want<Precision>({arg<std::string>(), arg<c10::ScalarType>(), arg<bool>(), arg<bool>(), arg<bool>(), arg<CpuHalf>()});
want<Precision>({.level = arg<std::string>(), .dtype = arg<c10::ScalarType>(), .half_weights = arg<bool>(), .keep_batchnorm_fp32 = arg<bool>(), .master_weights = arg<bool>(), .cpu_half = arg<CpuHalf>()});
want<Precision>(Precision::from(arg<const Config&>()));
want<bool>(arg<const Precision&>().is_mixed());
want<bool>(arg<const Precision&>().is_emulated_on(arg<c10::Device>()));
want<std::string>(arg<const Precision&>().describe(arg<c10::Device>()));
arg<const Precision&>().cast_inputs(arg<Batch&>());
want<Ref<std::string>>(arg<Precision&>().level);
want<Ref<c10::ScalarType>>(arg<Precision&>().dtype);
want<Ref<bool>>(arg<Precision&>().half_weights);
want<Ref<bool>>(arg<Precision&>().keep_batchnorm_fp32);
want<Ref<bool>>(arg<Precision&>().master_weights);
want<Ref<CpuHalf>>(arg<Precision&>().cpu_half);
static_assert(!std::is_abstract_v<UserOfPrecision>);
}
};
struct UserOfAutocastScope : AutocastScope {
explicit UserOfAutocastScope(Tag<0>) : AutocastScope(arg<const Precision&>(), arg<c10::DeviceType>()) {}
[[gnu::used]] static void use() {
(void)AutocastScope(arg<const Precision&>(), arg<c10::DeviceType>());
static_assert(!std::is_abstract_v<UserOfAutocastScope>);
}
};
struct UserOfAMPFP16OptimizerHook : AMPFP16OptimizerHook {
explicit UserOfAMPFP16OptimizerHook(Tag<0>) : AMPFP16OptimizerHook() {}
explicit UserOfAMPFP16OptimizerHook(Tag<1>) : AMPFP16OptimizerHook(arg<const Config&>()) {}
void on_register(Runner&) override { std::abort(); }
void before_run(Runner&) override { std::abort(); }
void before_save_checkpoint(Runner&) override { std::abort(); }
void after_load_checkpoint(Runner&) override { std::abort(); }
UpdateReport step(Runner&) override { std::abort(); }
std::optional<double> loss_scale() const override { std::abort(); }
[[gnu::used]] static void use() {
want<OptimizerHook&>(arg<AMPFP16OptimizerHook&>());
static_assert(std::is_default_constructible_v<AMPFP16OptimizerHook>);
(void)AMPFP16OptimizerHook();
(void)AMPFP16OptimizerHook(arg<const Config&>());
arg<AMPFP16OptimizerHook&>().on_register(arg<Runner&>());
arg<AMPFP16OptimizerHook&>().before_run(arg<Runner&>());
arg<AMPFP16OptimizerHook&>().before_save_checkpoint(arg<Runner&>());
arg<AMPFP16OptimizerHook&>().after_load_checkpoint(arg<Runner&>());
want<UpdateReport>(arg<UserOfAMPFP16OptimizerHook&>().AMPFP16OptimizerHook::step(arg<Runner&>()));
want<std::optional<double>>(arg<const UserOfAMPFP16OptimizerHook&>().AMPFP16OptimizerHook::loss_scale());
static_assert(!std::is_abstract_v<UserOfAMPFP16OptimizerHook>);
}
};
struct UserOfBestCheckpointHook : BestCheckpointHook {
explicit UserOfBestCheckpointHook(Tag<0>) : BestCheckpointHook(arg<const Config&>()) {}
void serialize(State&) override { std::abort(); }
void after_val_epoch(Runner&) override { std::abort(); }
void after_run(Runner&) override { std::abort(); }
void after_load_checkpoint(Runner&) override { std::abort(); }
[[gnu::used]] static void use() {
want<Hook&>(arg<BestCheckpointHook&>());
static_assert(std::is_copy_constructible_v<BestCheckpointHook>);
static_assert(std::is_copy_assignable_v<BestCheckpointHook>);
static_assert(std::is_move_constructible_v<BestCheckpointHook>);
(void)BestCheckpointHook(arg<const Config&>());
arg<BestCheckpointHook&>().serialize(arg<State&>());
arg<BestCheckpointHook&>().after_val_epoch(arg<Runner&>());
arg<BestCheckpointHook&>().after_run(arg<Runner&>());
arg<BestCheckpointHook&>().after_load_checkpoint(arg<Runner&>());
static_assert(!std::is_abstract_v<UserOfBestCheckpointHook>);
}
};
struct UserOfPeriodicHook : PeriodicHook {
explicit UserOfPeriodicHook(Tag<0>) : PeriodicHook(arg<const Config&>()) {}
void after_train_epoch(Runner&) override { std::abort(); }
void after_train_iter(Runner&) override { std::abort(); }
void after_step(Runner&, int64_t, bool) override { std::abort(); }
[[gnu::used]] static void use() {
want<Hook&>(arg<PeriodicHook&>());
arg<PeriodicHook&>().after_train_epoch(arg<Runner&>());
arg<PeriodicHook&>().after_train_iter(arg<Runner&>());
static_assert(!std::is_abstract_v<UserOfPeriodicHook>);
}
};
struct UserOfCheckpointHook : CheckpointHook {
explicit UserOfCheckpointHook(Tag<0>) : CheckpointHook() {}
explicit UserOfCheckpointHook(Tag<1>) : CheckpointHook(arg<const Config&>()) {}
void on_register(Runner&) override { std::abort(); }
void after_run(Runner&) override { std::abort(); }
void after_step(Runner&, int64_t, bool) override { std::abort(); }
[[gnu::used]] static void use() {
want<PeriodicHook&>(arg<CheckpointHook&>());
static_assert(std::is_default_constructible_v<CheckpointHook>);
static_assert(std::is_copy_constructible_v<CheckpointHook>);
static_assert(std::is_copy_assignable_v<CheckpointHook>);
static_assert(std::is_move_constructible_v<CheckpointHook>);
(void)CheckpointHook();
(void)CheckpointHook(arg<const Config&>());
arg<CheckpointHook&>().on_register(arg<Runner&>());
arg<CheckpointHook&>().after_run(arg<Runner&>());
arg<UserOfCheckpointHook&>().CheckpointHook::after_step(arg<Runner&>(), arg<int64_t>(), arg<bool>());
static_assert(!std::is_abstract_v<UserOfCheckpointHook>);
}
};
struct UserOfEarlyStoppingHook : EarlyStoppingHook {
explicit UserOfEarlyStoppingHook(Tag<0>) : EarlyStoppingHook(arg<const Config&>()) {}
Priority default_priority() const override { std::abort(); }
void serialize(State&) override { std::abort(); }
void after_val_epoch(Runner&) override { std::abort(); }
[[gnu::used]] static void use() {
want<Hook&>(arg<EarlyStoppingHook&>());
static_assert(std::is_copy_constructible_v<EarlyStoppingHook>);
static_assert(std::is_copy_assignable_v<EarlyStoppingHook>);
static_assert(std::is_move_constructible_v<EarlyStoppingHook>);
(void)EarlyStoppingHook(arg<const Config&>());
want<Priority>(arg<const EarlyStoppingHook&>().default_priority());
arg<EarlyStoppingHook&>().serialize(arg<State&>());
arg<EarlyStoppingHook&>().after_val_epoch(arg<Runner&>());
static_assert(!std::is_abstract_v<UserOfEarlyStoppingHook>);
}
};
struct UserOfEmaHook : EmaHook {
explicit UserOfEmaHook(Tag<0>) : EmaHook() {}
explicit UserOfEmaHook(Tag<1>) : EmaHook(arg<const Config&>()) {}
void on_register(Runner&) override { std::abort(); }
void serialize(State&) override { std::abort(); }
void before_run(Runner&) override { std::abort(); }
void after_train_iter(Runner&) override { std::abort(); }
void before_val_epoch(Runner&) override { std::abort(); }
void after_val_epoch(Runner&) override { std::abort(); }
void before_save_checkpoint(Runner&) override { std::abort(); }
void after_load_checkpoint(Runner&) override { std::abort(); }
[[gnu::used]] static void use() {
want<Hook&>(arg<EmaHook&>());
static_assert(std::is_default_constructible_v<EmaHook>);
static_assert(std::is_copy_constructible_v<EmaHook>);
static_assert(std::is_copy_assignable_v<EmaHook>);
static_assert(std::is_move_constructible_v<EmaHook>);
(void)EmaHook();
(void)EmaHook(arg<const Config&>());
arg<EmaHook&>().on_register(arg<Runner&>());
arg<EmaHook&>().serialize(arg<State&>());
arg<EmaHook&>().before_run(arg<Runner&>());
arg<EmaHook&>().after_train_iter(arg<Runner&>());
arg<EmaHook&>().before_val_epoch(arg<Runner&>());
arg<EmaHook&>().after_val_epoch(arg<Runner&>());
arg<EmaHook&>().before_save_checkpoint(arg<Runner&>());
arg<EmaHook&>().after_load_checkpoint(arg<Runner&>());
static_assert(!std::is_abstract_v<UserOfEmaHook>);
}
};
struct UserOfEmptyCacheHook : EmptyCacheHook {
explicit UserOfEmptyCacheHook(Tag<0>) : EmptyCacheHook() {}
explicit UserOfEmptyCacheHook(Tag<1>) : EmptyCacheHook(arg<const Config&>()) {}
void before_epoch(Runner&) override { std::abort(); }
void after_epoch(Runner&) override { std::abort(); }
void after_iter(Runner&) override { std::abort(); }
[[gnu::used]] static void use() {
want<Hook&>(arg<EmptyCacheHook&>());
static_assert(std::is_default_constructible_v<EmptyCacheHook>);
static_assert(std::is_copy_constructible_v<EmptyCacheHook>);
static_assert(std::is_copy_assignable_v<EmptyCacheHook>);
static_assert(std::is_move_constructible_v<EmptyCacheHook>);
(void)EmptyCacheHook();
(void)EmptyCacheHook(arg<const Config&>());
arg<EmptyCacheHook&>().before_epoch(arg<Runner&>());
arg<EmptyCacheHook&>().after_epoch(arg<Runner&>());
arg<EmptyCacheHook&>().after_iter(arg<Runner&>());
static_assert(!std::is_abstract_v<UserOfEmptyCacheHook>);
}
};
struct UserOfEvalHook : EvalHook {
explicit UserOfEvalHook(Tag<0>) : EvalHook(arg<std::shared_ptr<Loader>>(), arg<std::vector<std::shared_ptr<Metric>>>()) {}
explicit UserOfEvalHook(Tag<1>) : EvalHook(arg<std::shared_ptr<Loader>>(), arg<std::vector<std::shared_ptr<Metric>>>(), arg<const Config&>()) {}
Priority default_priority() const override { std::abort(); }
void before_epoch(Runner&) override { std::abort(); }
void after_step(Runner&, int64_t, bool) override { std::abort(); }
[[gnu::used]] static void use() {
want<PeriodicHook&>(arg<EvalHook&>());
static_assert(std::is_copy_constructible_v<EvalHook>);
static_assert(std::is_copy_assignable_v<EvalHook>);
static_assert(std::is_move_constructible_v<EvalHook>);
(void)EvalHook(arg<std::shared_ptr<Loader>>(), arg<std::vector<std::shared_ptr<Metric>>>());
(void)EvalHook(arg<std::shared_ptr<Loader>>(), arg<std::vector<std::shared_ptr<Metric>>>(), arg<const Config&>());
want<Priority>(arg<const EvalHook&>().default_priority());
arg<EvalHook&>().before_epoch(arg<Runner&>());
arg<UserOfEvalHook&>().EvalHook::after_step(arg<Runner&>(), arg<int64_t>(), arg<bool>());
static_assert(!std::is_abstract_v<UserOfEvalHook>);
}
};
struct UserOfExportHook : ExportHook {
explicit UserOfExportHook(Tag<0>) : ExportHook() {}
explicit UserOfExportHook(Tag<1>) : ExportHook(arg<const Config&>()) {}
void after_train_epoch(Runner&) override { std::abort(); }
void after_run(Runner&) override { std::abort(); }
[[gnu::used]] static void use() {
want<Hook&>(arg<ExportHook&>());
static_assert(std::is_default_constructible_v<ExportHook>);
static_assert(std::is_copy_constructible_v<ExportHook>);
static_assert(std::is_copy_assignable_v<ExportHook>);
static_assert(std::is_move_constructible_v<ExportHook>);
(void)ExportHook();
(void)ExportHook(arg<const Config&>());
arg<ExportHook&>().after_train_epoch(arg<Runner&>());
arg<ExportHook&>().after_run(arg<Runner&>());
static_assert(!std::is_abstract_v<UserOfExportHook>);
}
};
struct UserOfIterTimerHook : IterTimerHook {
Priority default_priority() const override { std::abort(); }
void before_run(Runner&) override { std::abort(); }
void before_train_epoch(Runner&) override { std::abort(); }
void before_train_iter(Runner&) override { std::abort(); }
void after_train_iter(Runner&) override { std::abort(); }
void after_val_epoch(Runner&) override { std::abort(); }
[[gnu::used]] static void use() {
want<Hook&>(arg<IterTimerHook&>());
static_assert(std::is_default_constructible_v<IterTimerHook>);
static_assert(std::is_copy_constructible_v<IterTimerHook>);
static_assert(std::is_copy_assignable_v<IterTimerHook>);
static_assert(std::is_move_constructible_v<IterTimerHook>);
want<Priority>(arg<const IterTimerHook&>().default_priority());
arg<IterTimerHook&>().before_run(arg<Runner&>());
arg<IterTimerHook&>().before_train_epoch(arg<Runner&>());
arg<IterTimerHook&>().before_train_iter(arg<Runner&>());
arg<IterTimerHook&>().after_train_iter(arg<Runner&>());
arg<IterTimerHook&>().after_val_epoch(arg<Runner&>());
static_assert(!std::is_abstract_v<UserOfIterTimerHook>);
}
};
struct UserOfLogRecord : LogRecord {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<LogRecord>);
static_assert(std::is_copy_constructible_v<LogRecord>);
static_assert(std::is_copy_assignable_v<LogRecord>);
static_assert(std::is_move_constructible_v<LogRecord>);
want<LogRecord>({arg<Mode>(), arg<int64_t>(), arg<int64_t>(), arg<int64_t>(), arg<bool>(), arg<Scalars>(), arg<Scalars>(), arg<int64_t>(), arg<Scalars>()});
want<LogRecord>({.mode = arg<Mode>(), .epoch = arg<int64_t>(), .iter = arg<int64_t>(), .iters = arg<int64_t>(), .by_epoch = arg<bool>(), .lr = arg<Scalars>(), .values = arg<Scalars>(), .step = arg<int64_t>(), .health = arg<Scalars>()});
want<Scalars>(arg<const LogRecord&>().tagged());
want<Ref<Mode>>(arg<LogRecord&>().mode);
want<Ref<int64_t>>(arg<LogRecord&>().epoch);
want<Ref<int64_t>>(arg<LogRecord&>().iter);
want<Ref<int64_t>>(arg<LogRecord&>().iters);
want<Ref<bool>>(arg<LogRecord&>().by_epoch);
want<Ref<Scalars>>(arg<LogRecord&>().lr);
want<Ref<Scalars>>(arg<LogRecord&>().values);
want<Ref<int64_t>>(arg<LogRecord&>().step);
want<Ref<Scalars>>(arg<LogRecord&>().health);
static_assert(!std::is_abstract_v<UserOfLogRecord>);
}
};
struct UserOfLoggerHook : LoggerHook {
explicit UserOfLoggerHook(Tag<0>) : LoggerHook() {}
explicit UserOfLoggerHook(Tag<1>) : LoggerHook(arg<const Config&>()) {}
Priority default_priority() const override { std::abort(); }
void on_register(Runner&) override { std::abort(); }
void before_train_epoch(Runner&) override { std::abort(); }
void before_train_iter(Runner&) override { std::abort(); }
void after_optimizer_step(Runner&) override { std::abort(); }
void after_train_iter(Runner&) override { std::abort(); }
void before_val_epoch(Runner&) override { std::abort(); }
void after_val_epoch(Runner&) override { std::abort(); }
void log(Runner&, const LogRecord&) override { std::abort(); }
[[gnu::used]] static void use() {
want<Hook&>(arg<LoggerHook&>());
want<Priority>(arg<const LoggerHook&>().default_priority());
arg<LoggerHook&>().on_register(arg<Runner&>());
arg<LoggerHook&>().before_train_epoch(arg<Runner&>());
arg<LoggerHook&>().before_train_iter(arg<Runner&>());
arg<LoggerHook&>().after_optimizer_step(arg<Runner&>());
arg<LoggerHook&>().after_train_iter(arg<Runner&>());
arg<LoggerHook&>().before_val_epoch(arg<Runner&>());
arg<LoggerHook&>().after_val_epoch(arg<Runner&>());
static_assert(!std::is_abstract_v<UserOfLoggerHook>);
}
};
struct UserOfMlflowLoggerHook : MlflowLoggerHook {
explicit UserOfMlflowLoggerHook(Tag<0>) : MlflowLoggerHook() {}
explicit UserOfMlflowLoggerHook(Tag<1>) : MlflowLoggerHook(arg<const Config&>()) {}
void serialize(State&) override { std::abort(); }
void before_run(Runner&) override { std::abort(); }
void after_run(Runner&) override { std::abort(); }
void on_exception(Runner&) override { std::abort(); }
void log(Runner&, const LogRecord&) override { std::abort(); }
[[gnu::used]] static void use() {
want<LoggerHook&>(arg<MlflowLoggerHook&>());
static_assert(std::is_default_constructible_v<MlflowLoggerHook>);
static_assert(std::is_copy_constructible_v<MlflowLoggerHook>);
static_assert(std::is_copy_assignable_v<MlflowLoggerHook>);
static_assert(std::is_move_constructible_v<MlflowLoggerHook>);
(void)MlflowLoggerHook();
(void)MlflowLoggerHook(arg<const Config&>());
arg<MlflowLoggerHook&>().serialize(arg<State&>());
arg<MlflowLoggerHook&>().before_run(arg<Runner&>());
arg<MlflowLoggerHook&>().after_run(arg<Runner&>());
arg<MlflowLoggerHook&>().on_exception(arg<Runner&>());
arg<UserOfMlflowLoggerHook&>().MlflowLoggerHook::log(arg<Runner&>(), arg<const LogRecord&>());
static_assert(!std::is_abstract_v<UserOfMlflowLoggerHook>);
}
};
struct UserOfSchedulerStep : SchedulerStep {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<SchedulerStep>);
static_assert(std::is_copy_constructible_v<SchedulerStep>);
static_assert(std::is_copy_assignable_v<SchedulerStep>);
static_assert(std::is_move_constructible_v<SchedulerStep>);
want<SchedulerStep>({arg<int64_t>(), arg<int64_t>(), arg<int64_t>(), arg<double>(), arg<size_t>(), arg<size_t>()});
want<SchedulerStep>({.step = arg<int64_t>(), .steps = arg<int64_t>(), .scale = arg<int64_t>(), .initial = arg<double>(), .group = arg<size_t>(), .groups = arg<size_t>()});
want<Ref<int64_t>>(arg<SchedulerStep&>().step);
want<Ref<int64_t>>(arg<SchedulerStep&>().steps);
want<Ref<int64_t>>(arg<SchedulerStep&>().scale);
want<Ref<double>>(arg<SchedulerStep&>().initial);
want<Ref<size_t>>(arg<SchedulerStep&>().group);
want<Ref<size_t>>(arg<SchedulerStep&>().groups);
static_assert(!std::is_abstract_v<UserOfSchedulerStep>);
}
};
struct UserOfParamScheduler : ParamScheduler {
double next(double, const SchedulerStep&) const override { std::abort(); }
bool sees_plateau(const Scalars&) override { std::abort(); }
double after_plateau(double, const SchedulerStep&) const override { std::abort(); }
void serialize(State&) override { std::abort(); }
[[gnu::used]] static void use() {
want<Ref<std::string>>(arg<ParamScheduler&>().option);
want<double>(arg<const ParamScheduler&>().next(arg<double>(), arg<const SchedulerStep&>()));
want<bool>(arg<ParamScheduler&>().sees_plateau(arg<const Scalars&>()));
want<double>(arg<const ParamScheduler&>().after_plateau(arg<double>(), arg<const SchedulerStep&>()));
arg<ParamScheduler&>().serialize(arg<State&>());
static_assert(!std::is_abstract_v<UserOfParamScheduler>);
}
};
struct UserOfParamSchedulerHook : ParamSchedulerHook {
explicit UserOfParamSchedulerHook(Tag<0>) : ParamSchedulerHook(arg<const Config&>(), arg<const Registries&>()) {}
Priority default_priority() const override { std::abort(); }
void on_register(Runner&) override { std::abort(); }
void serialize(State&) override { std::abort(); }
void before_run(Runner&) override { std::abort(); }
void after_load_checkpoint(Runner&) override { std::abort(); }
void before_train_epoch(Runner&) override { std::abort(); }
void before_train_iter(Runner&) override { std::abort(); }
void after_val_epoch(Runner&) override { std::abort(); }
[[gnu::used]] static void use() {
want<Hook&>(arg<ParamSchedulerHook&>());
static_assert(std::is_copy_constructible_v<ParamSchedulerHook>);
static_assert(std::is_copy_assignable_v<ParamSchedulerHook>);
static_assert(std::is_move_constructible_v<ParamSchedulerHook>);
(void)ParamSchedulerHook(arg<const Config&>(), arg<const Registries&>());
want<Priority>(arg<const ParamSchedulerHook&>().default_priority());
arg<ParamSchedulerHook&>().on_register(arg<Runner&>());
arg<ParamSchedulerHook&>().serialize(arg<State&>());
arg<ParamSchedulerHook&>().before_run(arg<Runner&>());
arg<ParamSchedulerHook&>().after_load_checkpoint(arg<Runner&>());
arg<ParamSchedulerHook&>().before_train_epoch(arg<Runner&>());
arg<ParamSchedulerHook&>().before_train_iter(arg<Runner&>());
arg<ParamSchedulerHook&>().after_val_epoch(arg<Runner&>());
static_assert(!std::is_abstract_v<UserOfParamSchedulerHook>);
}
};
struct UserOfPreciseBnHook : PreciseBnHook {
explicit UserOfPreciseBnHook(Tag<0>) : PreciseBnHook() {}
explicit UserOfPreciseBnHook(Tag<1>) : PreciseBnHook(arg<const Config&>()) {}
void after_step(Runner&, int64_t, bool) override { std::abort(); }
[[gnu::used]] static void use() {
want<PeriodicHook&>(arg<PreciseBnHook&>());
static_assert(std::is_default_constructible_v<PreciseBnHook>);
static_assert(std::is_copy_constructible_v<PreciseBnHook>);
static_assert(std::is_copy_assignable_v<PreciseBnHook>);
static_assert(std::is_move_constructible_v<PreciseBnHook>);
(void)PreciseBnHook();
(void)PreciseBnHook(arg<const Config&>());
arg<UserOfPreciseBnHook&>().PreciseBnHook::after_step(arg<Runner&>(), arg<int64_t>(), arg<bool>());
static_assert(!std::is_abstract_v<UserOfPreciseBnHook>);
}
};
struct UserOfProfilerHook : ProfilerHook {
explicit UserOfProfilerHook(Tag<0>) : ProfilerHook() {}
explicit UserOfProfilerHook(Tag<1>) : ProfilerHook(arg<const Config&>()) {}
Priority default_priority() const override { std::abort(); }
void before_run(Runner&) override { std::abort(); }
void after_train_iter(Runner&) override { std::abort(); }
void after_train_epoch(Runner&) override { std::abort(); }
void after_run(Runner&) override { std::abort(); }
void on_exception(Runner&) override { std::abort(); }
[[gnu::used]] static void use() {
want<Hook&>(arg<ProfilerHook&>());
static_assert(std::is_default_constructible_v<ProfilerHook>);
static_assert(std::is_copy_constructible_v<ProfilerHook>);
static_assert(std::is_copy_assignable_v<ProfilerHook>);
static_assert(std::is_move_constructible_v<ProfilerHook>);
(void)ProfilerHook();
(void)ProfilerHook(arg<const Config&>());
want<Priority>(arg<const ProfilerHook&>().default_priority());
arg<ProfilerHook&>().before_run(arg<Runner&>());
arg<ProfilerHook&>().after_train_iter(arg<Runner&>());
arg<ProfilerHook&>().after_train_epoch(arg<Runner&>());
arg<ProfilerHook&>().after_run(arg<Runner&>());
arg<ProfilerHook&>().on_exception(arg<Runner&>());
static_assert(!std::is_abstract_v<UserOfProfilerHook>);
}
};
struct UserOfWarmup : Warmup {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<Warmup>);
static_assert(std::is_copy_constructible_v<Warmup>);
static_assert(std::is_copy_assignable_v<Warmup>);
static_assert(std::is_move_constructible_v<Warmup>);
want<Warmup>({arg<Shape>(), arg<int64_t>(), arg<double>()});
want<Warmup>({.shape = arg<Shape>(), .iters = arg<int64_t>(), .ratio = arg<double>()});
want<Warmup::Shape>(Warmup::Shape::constant);
want<Warmup::Shape>(Warmup::Shape::linear);
want<Warmup::Shape>(Warmup::Shape::exp);
want<double>(arg<const Warmup&>().factor(arg<int64_t>()));
want<Ref<Shape>>(arg<Warmup&>().shape);
want<Ref<int64_t>>(arg<Warmup&>().iters);
want<Ref<double>>(arg<Warmup&>().ratio);
static_assert(!std::is_abstract_v<UserOfWarmup>);
}
};
struct UserOfMoment : Moment {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<Moment>);
static_assert(std::is_copy_constructible_v<Moment>);
static_assert(std::is_copy_assignable_v<Moment>);
static_assert(std::is_move_constructible_v<Moment>);
want<Moment>({arg<int64_t>(), arg<int64_t>(), arg<bool>(), arg<int64_t>(), arg<int64_t>(), arg<Warmup>(), arg<size_t>(), arg<size_t>()});
want<Moment>({.done = arg<int64_t>(), .total = arg<int64_t>(), .by_epoch = arg<bool>(), .iter = arg<int64_t>(), .epoch_length = arg<int64_t>(), .warmup = arg<Warmup>(), .group = arg<size_t>(), .groups = arg<size_t>()});
want<double>(arg<const Moment&>().fraction());
want<Ref<int64_t>>(arg<Moment&>().done);
want<Ref<int64_t>>(arg<Moment&>().total);
want<Ref<bool>>(arg<Moment&>().by_epoch);
want<Ref<int64_t>>(arg<Moment&>().iter);
want<Ref<int64_t>>(arg<Moment&>().epoch_length);
want<Ref<Warmup>>(arg<Moment&>().warmup);
want<Ref<size_t>>(arg<Moment&>().group);
want<Ref<size_t>>(arg<Moment&>().groups);
static_assert(!std::is_abstract_v<UserOfMoment>);
}
};
struct UserOfSchedule : Schedule {
double rate(double, const Moment&) const override { std::abort(); }
double warm_rate(double, const Moment&) const override { std::abort(); }
bool needs_iterations() const override { std::abort(); }
[[gnu::used]] static void use() {
want<double>(arg<const Schedule&>().rate(arg<double>(), arg<const Moment&>()));
want<double>(arg<const Schedule&>().warm_rate(arg<double>(), arg<const Moment&>()));
want<bool>(arg<const Schedule&>().needs_iterations());
static_assert(!std::is_abstract_v<UserOfSchedule>);
}
};
struct UserOfScheduleHook : ScheduleHook {
void on_register(Runner&) override { std::abort(); }
void serialize(State&) override { std::abort(); }
void before_train_epoch(Runner&) override { std::abort(); }
void before_train_iter(Runner&) override { std::abort(); }
explicit UserOfScheduleHook(Tag<4>) : ScheduleHook(arg<std::string>(), arg<std::shared_ptr<Schedule>>(), arg<const Config&>()) {}
[[gnu::used]] static void use() {
want<Hook&>(arg<ScheduleHook&>());
static_assert(std::is_copy_constructible_v<ScheduleHook>);
static_assert(std::is_copy_assignable_v<ScheduleHook>);
static_assert(std::is_move_constructible_v<ScheduleHook>);
arg<ScheduleHook&>().on_register(arg<Runner&>());
arg<ScheduleHook&>().serialize(arg<State&>());
arg<ScheduleHook&>().before_train_epoch(arg<Runner&>());
arg<ScheduleHook&>().before_train_iter(arg<Runner&>());
arg<UserOfScheduleHook&>().ScheduleHook::choose_schedule(arg<const Config&>(), arg<const Registry<Schedule>&>());
static_assert(!std::is_abstract_v<UserOfScheduleHook>);
}
};
struct UserOfLrUpdaterHook : LrUpdaterHook {
explicit UserOfLrUpdaterHook(Tag<0>) : LrUpdaterHook(arg<std::shared_ptr<Schedule>>()) {}
explicit UserOfLrUpdaterHook(Tag<1>) : LrUpdaterHook(arg<std::shared_ptr<Schedule>>(), arg<const Config&>()) {}
explicit UserOfLrUpdaterHook(Tag<2>) : LrUpdaterHook(arg<const Config&>(), arg<const Registries&>()) {}
Priority default_priority() const override { std::abort(); }
[[gnu::used]] static void use() {
want<ScheduleHook&>(arg<LrUpdaterHook&>());
static_assert(std::is_copy_constructible_v<LrUpdaterHook>);
static_assert(std::is_copy_assignable_v<LrUpdaterHook>);
static_assert(std::is_move_constructible_v<LrUpdaterHook>);
(void)LrUpdaterHook(arg<std::shared_ptr<Schedule>>());
(void)LrUpdaterHook(arg<std::shared_ptr<Schedule>>(), arg<const Config&>());
(void)LrUpdaterHook(arg<const Config&>(), arg<const Registries&>());
want<Priority>(arg<const LrUpdaterHook&>().default_priority());
static_assert(!std::is_abstract_v<UserOfLrUpdaterHook>);
}
};
struct UserOfMomentumUpdaterHook : MomentumUpdaterHook {
explicit UserOfMomentumUpdaterHook(Tag<0>) : MomentumUpdaterHook(arg<std::shared_ptr<Schedule>>()) {}
explicit UserOfMomentumUpdaterHook(Tag<1>) : MomentumUpdaterHook(arg<std::shared_ptr<Schedule>>(), arg<const Config&>()) {}
explicit UserOfMomentumUpdaterHook(Tag<2>) : MomentumUpdaterHook(arg<const Config&>(), arg<const Registries&>()) {}
Priority default_priority() const override { std::abort(); }
[[gnu::used]] static void use() {
want<ScheduleHook&>(arg<MomentumUpdaterHook&>());
static_assert(std::is_copy_constructible_v<MomentumUpdaterHook>);
static_assert(std::is_copy_assignable_v<MomentumUpdaterHook>);
static_assert(std::is_move_constructible_v<MomentumUpdaterHook>);
(void)MomentumUpdaterHook(arg<std::shared_ptr<Schedule>>());
(void)MomentumUpdaterHook(arg<std::shared_ptr<Schedule>>(), arg<const Config&>());
(void)MomentumUpdaterHook(arg<const Config&>(), arg<const Registries&>());
want<Priority>(arg<const MomentumUpdaterHook&>().default_priority());
static_assert(!std::is_abstract_v<UserOfMomentumUpdaterHook>);
}
};
struct UserOfSignalHook : SignalHook {
explicit UserOfSignalHook(Tag<0>) : SignalHook() {}
Priority default_priority() const override { std::abort(); }
void before_run(Runner&) override { std::abort(); }
void after_run(Runner&) override { std::abort(); }
void after_iter(Runner&) override { std::abort(); }
void after_epoch(Runner&) override { std::abort(); }
[[gnu::used]] static void use() {
want<Hook&>(arg<SignalHook&>());
static_assert(std::is_default_constructible_v<SignalHook>);
(void)SignalHook();
want<Priority>(arg<const SignalHook&>().default_priority());
arg<SignalHook&>().before_run(arg<Runner&>());
arg<SignalHook&>().after_run(arg<Runner&>());
arg<SignalHook&>().after_iter(arg<Runner&>());
arg<SignalHook&>().after_epoch(arg<Runner&>());
want<int>(arg<const SignalHook&>().exit_status());
static_assert(!std::is_abstract_v<UserOfSignalHook>);
}
};
struct UserOfSyncBuffersHook : SyncBuffersHook {
void after_train_epoch(Runner&) override { std::abort(); }
void before_val_epoch(Runner&) override { std::abort(); }
[[gnu::used]] static void use() {
want<Hook&>(arg<SyncBuffersHook&>());
static_assert(std::is_default_constructible_v<SyncBuffersHook>);
static_assert(std::is_copy_constructible_v<SyncBuffersHook>);
static_assert(std::is_copy_assignable_v<SyncBuffersHook>);
static_assert(std::is_move_constructible_v<SyncBuffersHook>);
arg<SyncBuffersHook&>().after_train_epoch(arg<Runner&>());
arg<SyncBuffersHook&>().before_val_epoch(arg<Runner&>());
static_assert(!std::is_abstract_v<UserOfSyncBuffersHook>);
}
};
struct UserOfTensorboardLoggerHook : TensorboardLoggerHook {
explicit UserOfTensorboardLoggerHook(Tag<0>) : TensorboardLoggerHook() {}
explicit UserOfTensorboardLoggerHook(Tag<1>) : TensorboardLoggerHook(arg<const Config&>()) {}
void before_run(Runner&) override { std::abort(); }
void log(Runner&, const LogRecord&) override { std::abort(); }
[[gnu::used]] static void use() {
want<LoggerHook&>(arg<TensorboardLoggerHook&>());
static_assert(std::is_default_constructible_v<TensorboardLoggerHook>);
static_assert(std::is_move_constructible_v<TensorboardLoggerHook>);
(void)TensorboardLoggerHook();
(void)TensorboardLoggerHook(arg<const Config&>());
arg<TensorboardLoggerHook&>().before_run(arg<Runner&>());
arg<UserOfTensorboardLoggerHook&>().TensorboardLoggerHook::log(arg<Runner&>(), arg<const LogRecord&>());
static_assert(!std::is_abstract_v<UserOfTensorboardLoggerHook>);
}
};
struct UserOfTextLoggerHook : TextLoggerHook {
explicit UserOfTextLoggerHook(Tag<0>) : TextLoggerHook() {}
explicit UserOfTextLoggerHook(Tag<1>) : TextLoggerHook(arg<const Config&>()) {}
void before_run(Runner&) override { std::abort(); }
void after_train_iter(Runner&) override { std::abort(); }
void after_run(Runner&) override { std::abort(); }
void on_exception(Runner&) override { std::abort(); }
void log(Runner&, const LogRecord&) override { std::abort(); }
[[gnu::used]] static void use() {
want<LoggerHook&>(arg<TextLoggerHook&>());
static_assert(std::is_default_constructible_v<TextLoggerHook>);
static_assert(std::is_move_constructible_v<TextLoggerHook>);
(void)TextLoggerHook();
(void)TextLoggerHook(arg<const Config&>());
arg<TextLoggerHook&>().before_run(arg<Runner&>());
arg<TextLoggerHook&>().after_train_iter(arg<Runner&>());
arg<TextLoggerHook&>().after_run(arg<Runner&>());
arg<TextLoggerHook&>().on_exception(arg<Runner&>());
arg<UserOfTextLoggerHook&>().TextLoggerHook::log(arg<Runner&>(), arg<const LogRecord&>());
static_assert(!std::is_abstract_v<UserOfTextLoggerHook>);
}
};
struct UserOfOutputs : Outputs {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<Outputs>);
static_assert(std::is_copy_constructible_v<Outputs>);
static_assert(std::is_copy_assignable_v<Outputs>);
static_assert(std::is_move_constructible_v<Outputs>);
want<Outputs>({arg<at::Tensor>(), arg<TensorMap>(), arg<at::Tensor>(), arg<int64_t>()});
want<Outputs>({.loss = arg<at::Tensor>(), .values = arg<TensorMap>(), .predictions = arg<at::Tensor>(), .num_samples = arg<int64_t>()});
want<Ref<at::Tensor>>(arg<Outputs&>().loss);
want<Ref<TensorMap>>(arg<Outputs&>().values);
want<Ref<at::Tensor>>(arg<Outputs&>().predictions);
want<Ref<int64_t>>(arg<Outputs&>().num_samples);
static_assert(!std::is_abstract_v<UserOfOutputs>);
}
};
struct UserOfThroughputHook : ThroughputHook {
explicit UserOfThroughputHook(Tag<0>) : ThroughputHook() {}
explicit UserOfThroughputHook(Tag<1>) : ThroughputHook(arg<const Config&>()) {}
void before_train_epoch(Runner&) override { std::abort(); }
void before_train_iter(Runner&) override { std::abort(); }
void after_train_iter(Runner&) override { std::abort(); }
[[gnu::used]] static void use() {
want<Hook&>(arg<ThroughputHook&>());
static_assert(std::is_default_constructible_v<ThroughputHook>);
static_assert(std::is_copy_constructible_v<ThroughputHook>);
static_assert(std::is_copy_assignable_v<ThroughputHook>);
static_assert(std::is_move_constructible_v<ThroughputHook>);
(void)ThroughputHook();
(void)ThroughputHook(arg<const Config&>());
arg<ThroughputHook&>().before_train_epoch(arg<Runner&>());
arg<ThroughputHook&>().before_train_iter(arg<Runner&>());
arg<ThroughputHook&>().after_train_iter(arg<Runner&>());
static_assert(!std::is_abstract_v<UserOfThroughputHook>);
}
};
struct UserOfInitializer : Initializer {
explicit UserOfInitializer(Tag<0>) : Initializer() {}
explicit UserOfInitializer(Tag<1>) : Initializer(arg<const Config&>()) {}
explicit UserOfInitializer(Tag<2>) : Initializer(arg<const Config&>(), arg<const Value&>()) {}
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<Initializer>);
static_assert(std::is_copy_constructible_v<Initializer>);
static_assert(std::is_copy_assignable_v<Initializer>);
static_assert(std::is_move_constructible_v<Initializer>);
(void)Initializer();
(void)Initializer(arg<const Config&>());
(void)Initializer(arg<const Config&>(), arg<const Value&>());
arg<const Initializer&>().apply(arg<torch::nn::Module&>());
want<bool>(arg<const Initializer&>().has_rules());
want<std::vector<PretrainedWeights>>(arg<const Initializer&>().pretrained(arg<const std::string&>()));
static_assert(!std::is_abstract_v<UserOfInitializer>);
}
};
struct UserOfPart : Part {
explicit UserOfPart(Tag<0>) : Part() {}
explicit UserOfPart(Tag<1>) : Part(arg<Initializer>()) {}
void init_weights() override { std::abort(); }
void adapt_weights(Dict&, const std::string&) const override { std::abort(); }
std::optional<int64_t> classes() const override { std::abort(); }
[[gnu::used]] static void use() {
want<torch::nn::Module&>(arg<Part&>());
static_assert(std::is_default_constructible_v<Part>);
static_assert(std::is_copy_constructible_v<Part>);
static_assert(std::is_copy_assignable_v<Part>);
static_assert(std::is_move_constructible_v<Part>);
(void)Part();
(void)Part(arg<Initializer>());
arg<Part&>().init_weights();
want<const Initializer&>(arg<const Part&>().initializer());
arg<const Part&>().adapt_weights(arg<Dict&>(), arg<const std::string&>());
want<std::optional<int64_t>>(arg<const Part&>().classes());
static_assert(!std::is_abstract_v<UserOfPart>);
}
};
struct UserOfBackbone : Backbone {
at::Tensor forward(const at::Tensor&) override { std::abort(); }
bool prefers_channels_last() const override { std::abort(); }
std::optional<LayerDepth> layer_depth(const std::string&) const override { std::abort(); }
std::vector<std::string> no_weight_decay() const override { std::abort(); }
[[gnu::used]] static void use() {
want<Part&>(arg<Backbone&>());
want<at::Tensor>(arg<Backbone&>().forward(arg<const at::Tensor&>()));
want<bool>(arg<const Backbone&>().prefers_channels_last());
want<std::optional<LayerDepth>>(arg<const Backbone&>().layer_depth(arg<const std::string&>()));
want<std::vector<std::string>>(arg<const Backbone&>().no_weight_decay());
static_assert(!std::is_abstract_v<UserOfBackbone>);
}
};
struct UserOfNeck : Neck {
at::Tensor forward(const at::Tensor&) override { std::abort(); }
[[gnu::used]] static void use() {
want<Part&>(arg<Neck&>());
want<at::Tensor>(arg<Neck&>().forward(arg<const at::Tensor&>()));
static_assert(!std::is_abstract_v<UserOfNeck>);
}
};
struct UserOfHead : Head {
Losses loss(const at::Tensor&, const at::Tensor&) override { std::abort(); }
at::Tensor predict(const at::Tensor&) override { std::abort(); }
[[gnu::used]] static void use() {
want<Part&>(arg<Head&>());
want<Losses>(arg<Head&>().loss(arg<const at::Tensor&>(), arg<const at::Tensor&>()));
want<at::Tensor>(arg<Head&>().predict(arg<const at::Tensor&>()));
static_assert(!std::is_abstract_v<UserOfHead>);
}
};
struct UserOfLoss : Loss {
at::Tensor compute(const at::Tensor&, const at::Tensor&) const override { std::abort(); }
[[gnu::used]] static void use() {
want<at::Tensor>(arg<const Loss&>().compute(arg<const at::Tensor&>(), arg<const at::Tensor&>()));
static_assert(!std::is_abstract_v<UserOfLoss>);
}
};
struct UserOfAdam : Adam {
explicit UserOfAdam(Tag<0>) : Adam(arg<const Config&>()) {}
explicit UserOfAdam(Tag<1>) : Adam(arg<const Config&>(), arg<bool>()) {}
bool can_update_shards() const override { std::abort(); }
std::optional<kernels::Rule> fused_rule(ParamState&, const ParamGroup&) override { std::abort(); }
void update(const at::Tensor&, const at::Tensor&, ParamState&, const ParamGroup&) override { std::abort(); }
[[gnu::used]] static void use() {
want<Optimizer&>(arg<Adam&>());
static_assert(std::is_copy_constructible_v<Adam>);
static_assert(std::is_copy_assignable_v<Adam>);
static_assert(std::is_move_constructible_v<Adam>);
(void)Adam(arg<const Config&>());
(void)Adam(arg<const Config&>(), arg<bool>());
want<bool>(arg<const Adam&>().can_update_shards());
want<std::optional<kernels::Rule>>(arg<Adam&>().fused_rule(arg<ParamState&>(), arg<const ParamGroup&>()));
arg<UserOfAdam&>().Adam::update(arg<const at::Tensor&>(), arg<const at::Tensor&>(), arg<ParamState&>(), arg<const ParamGroup&>());
static_assert(!std::is_abstract_v<UserOfAdam>);
}
};
struct UserOfAdamW : AdamW {
explicit UserOfAdamW(Tag<0>) : AdamW(arg<const Config&>()) {}
[[gnu::used]] static void use() {
want<Adam&>(arg<AdamW&>());
static_assert(std::is_copy_constructible_v<AdamW>);
static_assert(std::is_copy_assignable_v<AdamW>);
static_assert(std::is_move_constructible_v<AdamW>);
(void)AdamW(arg<const Config&>());
static_assert(!std::is_abstract_v<UserOfAdamW>);
}
};
struct UserOfGrouping : Grouping {
void check(const Dict&) const override { std::abort(); }
std::vector<ParamGroup> split(const std::vector<Parameter *>&, const Dict&, const Model&) const override { std::abort(); }
[[gnu::used]] static void use() {
arg<const Grouping&>().check(arg<const Dict&>());
want<std::vector<ParamGroup>>(arg<const Grouping&>().split(arg<const std::vector<Parameter *>&>(), arg<const Dict&>(), arg<const Model&>()));
static_assert(!std::is_abstract_v<UserOfGrouping>);
}
};
struct UserOfLamb : Lamb {
explicit UserOfLamb(Tag<0>) : Lamb(arg<const Config&>()) {}
bool can_update_shards() const override { std::abort(); }
void step() override { std::abort(); }
void update(const at::Tensor&, const at::Tensor&, ParamState&, const ParamGroup&) override { std::abort(); }
[[gnu::used]] static void use() {
want<Optimizer&>(arg<Lamb&>());
static_assert(std::is_copy_constructible_v<Lamb>);
static_assert(std::is_copy_assignable_v<Lamb>);
static_assert(std::is_move_constructible_v<Lamb>);
(void)Lamb(arg<const Config&>());
want<bool>(arg<const Lamb&>().can_update_shards());
arg<Lamb&>().step();
arg<UserOfLamb&>().Lamb::update(arg<const at::Tensor&>(), arg<const at::Tensor&>(), arg<ParamState&>(), arg<const ParamGroup&>());
static_assert(!std::is_abstract_v<UserOfLamb>);
}
};
struct UserOfLars : Lars {
explicit UserOfLars(Tag<0>) : Lars(arg<const Config&>()) {}
bool can_update_shards() const override { std::abort(); }
void update(const at::Tensor&, const at::Tensor&, ParamState&, const ParamGroup&) override { std::abort(); }
[[gnu::used]] static void use() {
want<Optimizer&>(arg<Lars&>());
static_assert(std::is_copy_constructible_v<Lars>);
static_assert(std::is_copy_assignable_v<Lars>);
static_assert(std::is_move_constructible_v<Lars>);
(void)Lars(arg<const Config&>());
want<bool>(arg<const Lars&>().can_update_shards());
arg<UserOfLars&>().Lars::update(arg<const at::Tensor&>(), arg<const at::Tensor&>(), arg<ParamState&>(), arg<const ParamGroup&>());
static_assert(!std::is_abstract_v<UserOfLars>);
}
};
struct UserOfRmsProp : RmsProp {
explicit UserOfRmsProp(Tag<0>) : RmsProp(arg<const Config&>()) {}
bool can_update_shards() const override { std::abort(); }
void update(const at::Tensor&, const at::Tensor&, ParamState&, const ParamGroup&) override { std::abort(); }
[[gnu::used]] static void use() {
want<Optimizer&>(arg<RmsProp&>());
static_assert(std::is_copy_constructible_v<RmsProp>);
static_assert(std::is_copy_assignable_v<RmsProp>);
static_assert(std::is_move_constructible_v<RmsProp>);
(void)RmsProp(arg<const Config&>());
want<bool>(arg<const RmsProp&>().can_update_shards());
arg<UserOfRmsProp&>().RmsProp::update(arg<const at::Tensor&>(), arg<const at::Tensor&>(), arg<ParamState&>(), arg<const ParamGroup&>());
static_assert(!std::is_abstract_v<UserOfRmsProp>);
}
};
struct UserOfSgd : Sgd {
explicit UserOfSgd(Tag<0>) : Sgd(arg<const Config&>()) {}
bool can_update_shards() const override { std::abort(); }
std::optional<kernels::Rule> fused_rule(ParamState&, const ParamGroup&) override { std::abort(); }
void update(const at::Tensor&, const at::Tensor&, ParamState&, const ParamGroup&) override { std::abort(); }
[[gnu::used]] static void use() {
want<Optimizer&>(arg<Sgd&>());
static_assert(std::is_copy_constructible_v<Sgd>);
static_assert(std::is_copy_assignable_v<Sgd>);
static_assert(std::is_move_constructible_v<Sgd>);
(void)Sgd(arg<const Config&>());
want<bool>(arg<const Sgd&>().can_update_shards());
want<std::optional<kernels::Rule>>(arg<Sgd&>().fused_rule(arg<ParamState&>(), arg<const ParamGroup&>()));
arg<UserOfSgd&>().Sgd::update(arg<const at::Tensor&>(), arg<const at::Tensor&>(), arg<ParamState&>(), arg<const ParamGroup&>());
static_assert(!std::is_abstract_v<UserOfSgd>);
}
};
struct UserOfSynchronized : Synchronized {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<Synchronized>);
static_assert(std::is_copy_constructible_v<Synchronized>);
static_assert(std::is_copy_assignable_v<Synchronized>);
static_assert(std::is_move_constructible_v<Synchronized>);
static_assert(!std::is_abstract_v<UserOfSynchronized>);
}
};
struct UserOfRecipeOptions : RecipeOptions {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<RecipeOptions>);
static_assert(std::is_copy_constructible_v<RecipeOptions>);
static_assert(std::is_copy_assignable_v<RecipeOptions>);
static_assert(std::is_move_constructible_v<RecipeOptions>);
want<RecipeOptions>({arg<bool>(), arg<bool>(), arg<bool>(), arg<Launcher>()});
want<RecipeOptions>({.mixed_precision = arg<bool>(), .evaluates = arg<bool>(), .tests = arg<bool>(), .launcher = arg<Launcher>()});
want<Ref<bool>>(arg<RecipeOptions&>().mixed_precision);
want<Ref<bool>>(arg<RecipeOptions&>().evaluates);
want<Ref<bool>>(arg<RecipeOptions&>().tests);
want<Ref<Launcher>>(arg<RecipeOptions&>().launcher);
static_assert(!std::is_abstract_v<UserOfRecipeOptions>);
}
};
struct UserOfPrediction : Prediction {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<Prediction>);
static_assert(std::is_copy_constructible_v<Prediction>);
static_assert(std::is_copy_assignable_v<Prediction>);
static_assert(std::is_move_constructible_v<Prediction>);
want<Prediction>({arg<std::filesystem::path>(), arg<std::vector<Class>>()});
want<Prediction>({.image = arg<std::filesystem::path>(), .best = arg<std::vector<Class>>()});
want<Ref<std::filesystem::path>>(arg<Prediction&>().image);
want<Ref<std::vector<Class>>>(arg<Prediction&>().best);
static_assert(!std::is_abstract_v<UserOfPrediction>);
}
};
struct UserOfPredictionClass : Prediction::Class {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<Prediction::Class>);
static_assert(std::is_copy_constructible_v<Prediction::Class>);
static_assert(std::is_copy_assignable_v<Prediction::Class>);
static_assert(std::is_move_constructible_v<Prediction::Class>);
want<Prediction::Class>({arg<int64_t>(), arg<std::string>(), arg<double>()});
want<Prediction::Class>({.label = arg<int64_t>(), .name = arg<std::string>(), .score = arg<double>()});
want<Ref<int64_t>>(arg<Prediction::Class&>().label);
want<Ref<std::string>>(arg<Prediction::Class&>().name);
want<Ref<double>>(arg<Prediction::Class&>().score);
static_assert(!std::is_abstract_v<UserOfPredictionClass>);
}
};
struct UserOfRecipe : Recipe {
explicit UserOfRecipe(Tag<0>) : Recipe(arg<const Config&>(), arg<Registries&>()) {}
explicit UserOfRecipe(Tag<1>) : Recipe(arg<const Config&>(), arg<Registries&>(), arg<const RecipeOptions&>()) {}
[[gnu::used]] static void use() {
(void)Recipe(arg<const Config&>(), arg<Registries&>());
(void)Recipe(arg<const Config&>(), arg<Registries&>(), arg<const RecipeOptions&>());
want<const std::string&>(arg<const Recipe&>().dialect());
want<int>(arg<Recipe&>().train());
want<int>(arg<Recipe&>().train(arg<const std::function<void (Runner&)>&>()));
want<std::string>(arg<Recipe&>().describe());
arg<Recipe&>().trace_schedules(arg<int64_t>(), arg<const std::function<void (Runner&)>&>());
want<Scalars>(arg<Recipe&>().test(arg<const std::string&>()));
arg<Recipe&>().predict(arg<const std::string&>(), arg<const std::vector<std::string>&>(), arg<int>(), arg<const std::function<void (const Prediction&)>&>());
static_assert(!std::is_abstract_v<UserOfRecipe>);
}
};
struct UserOfFinding : Finding {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<Finding>);
static_assert(std::is_copy_constructible_v<Finding>);
static_assert(std::is_copy_assignable_v<Finding>);
static_assert(std::is_move_constructible_v<Finding>);
want<Finding>({arg<std::string>(), arg<std::string>(), arg<std::string>()});
want<Finding>({.key = arg<std::string>(), .message = arg<std::string>(), .origin = arg<std::string>()});
want<Ref<std::string>>(arg<Finding&>().key);
want<Ref<std::string>>(arg<Finding&>().message);
want<Ref<std::string>>(arg<Finding&>().origin);
static_assert(!std::is_abstract_v<UserOfFinding>);
}
};
struct UserOfReport : Report {
[[gnu::used]] static void use() {
static_assert(std::is_default_constructible_v<Report>);
static_assert(std::is_copy_constructible_v<Report>);
static_assert(std::is_copy_assignable_v<Report>);
static_assert(std::is_move_constructible_v<Report>);
want<Report>({arg<std::string>(), arg<std::string>(), arg<std::vector<Finding>>(), arg<std::vector<Finding>>(), arg<std::vector<Finding>>()});
want<Report>({.config = arg<std::string>(), .dialect = arg<std::string>(), .unsupported = arg<std::vector<Finding>>(), .ignored = arg<std::vector<Finding>>(), .changed = arg<std::vector<Finding>>()});
want<Report>(Report::of(arg<const std::string&>(), arg<const std::function<Config ()>&>(), arg<Registries&>(), arg<const RecipeOptions&>()));
want<Report>(Report::of(arg<const std::string&>(), arg<const std::function<Config ()>&>(), arg<Registries&>(), arg<const RecipeOptions&>(), arg<const std::function<void (Recipe&)>&>()));
want<Value>(arg<const Report&>().to_value());
want<Ref<std::string>>(arg<Report&>().config);
want<Ref<std::string>>(arg<Report&>().dialect);
want<Ref<std::vector<Finding>>>(arg<Report&>().unsupported);
want<Ref<std::vector<Finding>>>(arg<Report&>().ignored);
want<Ref<std::vector<Finding>>>(arg<Report&>().changed);
static_assert(!std::is_abstract_v<UserOfReport>);
}
};
void use() {
want<std::string>(message_of(arg<const std::exception_ptr&>()));
rethrow_with_context(arg<const std::string&>());
want<std::string>(join(arg<const std::vector<std::string>&>()));
want<std::string>(join(arg<const std::vector<std::string>&>(), arg<std::string_view>()));
want<std::string>(join(arg<const std::vector<std::string>&>(), arg<std::string_view>(), arg<size_t>()));
want<std::vector<std::string>>(split(arg<std::string_view>(), arg<char>()));
want<std::string>(to_lower(arg<std::string_view>()));
want<bool>(contains(arg<std::string_view>(), arg<std::string_view>()));
want<std::string>(in_quotes(arg<std::string_view>()));
want<std::string>(nearest_spelling(arg<std::string_view>(), arg<const std::vector<std::string>&>()));
want<std::string>(suggest(arg<std::string_view>(), arg<const std::vector<std::string>&>()));
want<std::string>(format_fixed(arg<double>(), arg<int>()));
want<std::string>(format_duration(arg<double>()));
want<std::string>(format_now(arg<const char *>()));
want<std::string>(class_name(arg<const std::type_info&>()));
static_assert(std::is_same_v<Scalars, OrderedMap<double>>);
static_assert(std::is_same_v<TensorMap, OrderedMap<at::Tensor>>);
static_assert(std::is_same_v<Sample, TensorMap>);
static_assert(std::is_same_v<Batch, TensorMap>);
want<int64_t>(count_samples(arg<const Batch&>()));
static_assert(std::is_same_v<Losses, TensorMap>);
want<std::shared_ptr<Block>>(mark_block(arg<torch::nn::Module&>(), arg<std::vector<at::Tensor>>()));
want<std::optional<ConfigError>>(attempt(arg<const std::function<void ()>&>()));
static_assert(std::is_same_v<List, std::vector<Value>>);
static_assert(std::is_same_v<Dict, OrderedMap<Value>>);
want<const size_t>(kMaxNesting);
want<Value>(parse_json(arg<std::string_view>()));
want<std::string>(to_json(arg<const Value&>()));
want<std::string>(to_json(arg<const Value&>(), arg<bool>()));
want<LogLevel>(LogLevel::debug);
want<LogLevel>(LogLevel::info);
want<LogLevel>(LogLevel::warning);
want<LogLevel>(LogLevel::error);
log_line(arg<LogLevel>(), arg<std::string_view>());
log_to_files(arg<LogLevel>(), arg<std::string_view>());
set_log_level(arg<LogLevel>());
want<std::string>(printable(arg<std::string_view>()));
want<int>(terminal_width());
set_status_line(arg<std::string_view>());
static_assert(std::is_same_v<LossFunction, std::function<Losses (const Batch&)>>);
static_assert(std::is_same_v<PredictFunction, std::function<at::Tensor (const Batch&)>>);
want<std::shared_ptr<Model>>(adapt_module(arg<std::shared_ptr<torch::nn::Module>>(), arg<LossFunction>()));
want<std::shared_ptr<Model>>(adapt_module(arg<std::shared_ptr<torch::nn::Module>>(), arg<LossFunction>(), arg<PredictFunction>()));
want<Replace>(Replace::no);
want<Replace>(Replace::yes);
want<std::string>(describe_build());
want<bool>(replace_symlink(arg<const std::filesystem::path&>(), arg<const std::filesystem::path&>()));
remove_partial_files(arg<const std::filesystem::path&>());
want<bool>(is_url(arg<std::string_view>()));
want<std::filesystem::path>(local_file(arg<const std::string&>()));
want<at::Tensor>(read_idx(arg<const std::filesystem::path&>()));
want<at::Tensor>(read_npy(arg<const std::filesystem::path&>()));
want<TensorMap>(read_npz(arg<const std::filesystem::path&>()));
want<Tensors>(Tensors::skip);
want<Tensors>(Tensors::load);
want<Value>(read_pth(arg<const std::filesystem::path&>()));
want<Value>(read_pth(arg<const std::filesystem::path&>(), arg<Tensors>()));
write_pth(arg<const std::filesystem::path&>(), arg<const Value&>());
write_pth(arg<const std::filesystem::path&>(), arg<const Value&>(), arg<const std::function<at::Tensor (const at::Tensor&)>&>());
want<TensorMap>(read_safetensors(arg<const std::filesystem::path&>()));
write_safetensors(arg<const std::filesystem::path&>(), arg<const TensorMap&>());
want<ModuleKind>(ModuleKind::other);
want<ModuleKind>(ModuleKind::batch_norm);
want<ModuleKind>(ModuleKind::other_norm);
want<ModuleKind>(ModuleKind::depthwise_conv);
want<Sharding>(Sharding::none);
want<Sharding>(Sharding::gradients_and_state);
want<Sharding>(Sharding::full);
want<const int>(kMaxRanks);
want<Launcher>(Launcher::automatic);
want<Launcher>(Launcher::none);
want<Launcher>(Launcher::pytorch);
want<Launcher>(Launcher::slurm);
want<Launcher>(Launcher::mpi);
want<Reduction>(Reduction::sum);
want<Reduction>(Reduction::max);
want<Reduction>(Reduction::min);
want<const int64_t>(kCheckpointFormat);
want<std::vector<std::filesystem::path>>(list_checkpoints(arg<const std::filesystem::path&>(), arg<std::vector<std::string>&>()));
want<Event>(Event::before_run);
want<Event>(Event::before_epoch);
want<Event>(Event::before_train_epoch);
want<Event>(Event::before_iter);
want<Event>(Event::before_train_iter);
want<Event>(Event::before_backward);
want<Event>(Event::before_optimizer_step);
want<Event>(Event::after_optimizer_step);
want<Event>(Event::after_train_iter);
want<Event>(Event::after_iter);
want<Event>(Event::after_train_epoch);
want<Event>(Event::before_val_epoch);
want<Event>(Event::before_val_iter);
want<Event>(Event::after_val_iter);
want<Event>(Event::after_val_epoch);
want<Event>(Event::after_epoch);
want<Event>(Event::before_save_checkpoint);
want<Event>(Event::after_load_checkpoint);
want<Event>(Event::on_exception);
want<Event>(Event::after_run);
want<std::string_view>(name_of(arg<Event>()));
want<MissingWeights>(MissingWeights::warn);
want<MissingWeights>(MissingWeights::refuse);
want<Mode>(Mode::train);
want<Mode>(Mode::val);
want<Skip>(Skip::no);
want<Skip>(Skip::non_finite_loss);
want<Skip>(Skip::non_finite_gradient);
want<CpuHalf>(CpuHalf::automatic);
want<CpuHalf>(CpuHalf::emulate);
want<CpuHalf>(CpuHalf::native);
want<at::Tensor>(widen(arg<const at::Tensor&>()));
fill_truncated_normal(arg<const at::Tensor&>(), arg<double>());
fill_truncated_normal(arg<const at::Tensor&>(), arg<double>(), arg<double>());
fill_truncated_normal(arg<const at::Tensor&>(), arg<double>(), arg<double>(), arg<double>());
fill_truncated_normal(arg<const at::Tensor&>(), arg<double>(), arg<double>(), arg<double>(), arg<double>());
want<at::Tensor>(recompute_in_backward(arg<const torch::nn::Module&>(), arg<const std::function<at::Tensor (const at::Tensor&)>&>(), arg<const at::Tensor&>()));
want<at::Tensor>(with_momentum(arg<const at::Tensor&>(), arg<ParamState&>(), arg<const ParamGroup&>()));
want<std::shared_ptr<Optimizer>>(adapt_optimizer(arg<std::shared_ptr<torch::optim::Optimizer>>()));
want<int>(launch_ranks(arg<int>(), arg<const std::vector<std::string>&>()));
want<bool>(is_launched_rank());
want<std::shared_ptr<void>>(synchronize_batch_norms(arg<const World&>(), arg<const torch::nn::Module&>(), arg<bool>()));
plot_logs(arg<const std::vector<std::string>&>(), arg<const std::vector<std::string>&>(), arg<const std::filesystem::path&>());
load_plugin(arg<const std::filesystem::path&>(), arg<Registries&>());
load_custom_imports(arg<const Config&>(), arg<Registries&>());
want<std::string>(convert_recipe(arg<const std::filesystem::path&>()));
want<Config>(load_recipe(arg<const std::filesystem::path&>()));
want<std::string>(recipe_as_json(arg<const std::filesystem::path&>()));
write_recipe_as_json(arg<const std::filesystem::path&>(), arg<const std::filesystem::path&>());
want<std::unique_ptr<Registries>>(builtin_registries());
want<std::string>(list_types(arg<const Registries&>()));
want<std::string>(list_types(arg<const Registries&>(), arg<const std::string&>()));
want<std::string>(format_scores(arg<const Scalars&>(), arg<bool>()));
want<std::string>(format_prediction(arg<const Prediction&>(), arg<bool>()));
}
}
