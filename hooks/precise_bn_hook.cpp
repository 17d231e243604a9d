#include <hookline/hooks/precise_bn_hook.h>

#include <ranges>

#include <torch/nn/modules/batchnorm.h>

#include <hookline/core/model.h>
#include <hookline/core/scope_exit.h>
#include <hookline/optim/precision.h>
#include <hookline/parallel/placeholder_module.h>
#include <hookline/runner/outputs.h>

namespace hookline {
namespace {

namespace nn = torch::nn;

struct Norm {
  std::function<std::optional<double>(std::optional<double>)> exchange_momentum;
  std::array<at::Tensor, 2> statistics;
  std::optional<double> momentum = {};
};

template <class BatchNorm>
void collect(nn::Module& module, std::vector<Norm>& norms) {
  auto* norm = module.as<BatchNorm>();
  if (norm == nullptr || !norm->is_training() || !norm->running_mean.defined()) return;
  const auto exchange = [norm](std::optional<double> momentum) {
    return std::exchange(norm->options.momentum(), momentum);
  };
  norms.push_back({exchange, {norm->running_mean, norm->running_var}});
}

void collect_placeholder(nn::Module& module, std::vector<Norm>& norms) {
  auto* norm = module.as<PlaceholderModule>();
  if (norm == nullptr || norm->kind != ModuleKind::batch_norm || !norm->is_training()) return;
  const auto buffers = norm->named_buffers(/*recurse=*/false);
  if (!buffers.contains("running_mean")) return;
  norms.push_back({std::bind_front(&PlaceholderModule::exchange_momentum, norm),
                   {buffers["running_mean"], buffers["running_var"]}});
}

at::Tensor joined_statistics(const std::vector<Norm>& norms) {
  std::vector<at::Tensor> all;
  for (const Norm& norm : norms) all.insert(all.end(), {upcast(norm.statistics[0]), upcast(norm.statistics[1])});
  return at::cat(all);
}

void set_statistics(const std::vector<Norm>& norms, const at::Tensor& joined) {
  int64_t offset = 0;
  for (const Norm& norm : norms) {
    for (const at::Tensor& statistic : norm.statistics) {
      statistic.variable_data().copy_(joined.narrow(0, offset, statistic.numel()));
      offset += statistic.numel();
    }
  }
}

}  // namespace

PreciseBnHook::PreciseBnHook(const Config& config)
    : PeriodicHook(config),
      samples_(config.get<int64_t>("num_samples", 8192)),
      interval_(config.get<int64_t>("interval", 1)) {
  config.require(samples_ >= 1, "num_samples", "must be at least 1");
  config.require(interval_ >= 1, "interval", "must be at least 1");
}

void PreciseBnHook::after_step(Runner& runner, int64_t done, bool /*is_last*/) {
  if (done % interval_ != 0) return;
  std::vector<Norm> norms;
  for (const std::shared_ptr<nn::Module>& module : runner.model().modules(/*include_self=*/false)) {
    collect<nn::BatchNorm1d>(*module, norms);
    collect<nn::BatchNorm2d>(*module, norms);
    collect<nn::BatchNorm3d>(*module, norms);
    collect_placeholder(*module, norms);
  }
  if (norms.empty()) return log_warning("PreciseBNHook has no effect, as the model trains no BatchNorm statistics");

  // With a momentum of 1, the running statistics are those of the last batch.
  for (Norm& norm : norms) norm.momentum = norm.exchange_momentum(1.0);
  // A failure leaves the statistics as they were, for the checkpoint that follows it.
  at::Tensor result = joined_statistics(norms);
  const ScopeExit finish([&] {
    for (const Norm& norm : norms | std::views::reverse) norm.exchange_momentum(norm.momentum);
    set_statistics(norms, result);
  });
  const at::Tensor sum = at::zeros_like(result);
  int64_t batches = 0;
  int64_t wanted = 0;
  runner.forward_without_grad([&] {
    if (batches == 0) wanted = samples_ / (runner.outputs().num_samples * runner.world_size());
    sum.add_(joined_statistics(norms));
    return ++batches < wanted;
  });
  runner.world().all_reduce(sum);
  if (sum.isfinite().all().item<bool>()) {
    result = sum / (batches * runner.world_size());
  } else {
    log_warning("PreciseBNHook met a batch that is not finite, so the statistics stay as they were");
  }
}

}  // namespace hookline
