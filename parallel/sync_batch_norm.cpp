// LibTorch cannot swap one module for another, so the batch_norm operator is intercepted, and knows the synchronised
// modules by their tensors.

#include <hookline/parallel/sync_batch_norm.h>

#include <unordered_set>

#include <ATen/ops/batch_norm_compositeimplicitautograd_dispatch.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/library.h>

#include <hookline/core/error.h>
#include <hookline/parallel/groups.h>
#include <hookline/parallel/module_kind.h>

namespace hookline {
namespace {

namespace nn = torch::nn;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;
using Optional = std::optional<at::Tensor>;

struct Interception {
  const World* world = nullptr;
  std::unordered_set<const void*> tensors;
  std::vector<torch::Library> libraries;
  std::vector<const nn::Module*> modules;
  std::vector<at::Tensor>* recording = nullptr;
};

Interception& interception() {
  static Interception current;
  return current;
}

/// Every dimension but the channels'.
std::vector<int64_t> sample_dims(const at::Tensor& input) {
  std::vector<int64_t> dims{0};
  for (int64_t dim = 2; dim < input.dim(); ++dim) dims.push_back(dim);
  return dims;
}

at::Tensor along_channels(const at::Tensor& vector, const at::Tensor& input) {
  std::vector<int64_t> shape(input.dim(), 1);
  shape[1] = -1;
  return vector.view(shape);
}

struct Moments {
  at::Tensor mean;
  at::Tensor variance;
  at::Tensor count;
};

/// Joins the ranks' means and variances, and not their sums of squares, which lose a small variance beside a large
/// mean.
Moments joint_moments(const at::Tensor& wide) {
  const int64_t channels = wide.size(1);
  const auto [variance, mean] = at::var_mean(wide, sample_dims(wide), /*correction=*/0);
  const at::Tensor count = at::full({1}, wide.numel() / channels, mean.options().dtype(at::kDouble));
  const at::Tensor own = at::cat({mean.to(at::kDouble), variance.to(at::kDouble), count});
  const at::Tensor rows = interception().world->groups().gather_rows(wide.numel() > 0 ? own : at::zeros_like(own));
  const at::Tensor means = rows.narrow(1, 0, channels);
  const at::Tensor total = rows.select(1, -1).sum();
  const at::Tensor weights = rows.slice(1, -1) / total;
  const at::Tensor joint_mean = (weights * means).sum(0);
  const at::Tensor joint_variance =
      (weights * (rows.narrow(1, channels, channels) + (means - joint_mean).square())).sum(0);
  return {joint_mean.to(wide.scalar_type()), joint_variance.to(wide.scalar_type()), total.to(wide.scalar_type())};
}

void blend_into(const at::Tensor& running, const at::Tensor& fresh, double momentum) {
  if (running.defined()) running.variable_data().copy_(running.to(fresh.scalar_type()).lerp(fresh, momentum));
}

/// Normalises by given moments, with the gradient that they would have had as functions of all ranks' inputs.
struct Normalize : torch::autograd::Function<Normalize> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& weight,
                            const at::Tensor& bias, const Moments& moments, double eps) {
    const at::Tensor inverse_deviation = (moments.variance + eps).rsqrt();
    context->save_for_backward({input, weight, moments.mean, inverse_deviation, moments.count});
    const at::Tensor centred = input - along_channels(moments.mean, input);
    return at::addcmul(along_channels(bias, input), centred, along_channels(weight * inverse_deviation, input))
        .to(input.scalar_type());
  }

  static variable_list backward(AutogradContext* context, const variable_list& outputs) {
    const variable_list saved = context->get_saved_variables();
    const auto& [input, weight, mean, inverse_deviation, count] =
        std::tie(saved[0], saved[1], saved[2], saved[3], saved[4]);
    const at::Tensor incoming = outputs.front().to(mean.scalar_type());
    const at::Tensor normal = (input - along_channels(mean, input)).mul_(along_channels(inverse_deviation, input));
    const at::Tensor bias_grad = incoming.sum(sample_dims(input));
    const at::Tensor weight_grad = (incoming * normal).sum(sample_dims(input));
    const at::Tensor joint = at::stack({bias_grad, weight_grad}) / count;
    interception().world->all_reduce(joint);
    const at::Tensor input_grad = (incoming - along_channels(joint[0], input))
                                      .addcmul_(normal, along_channels(joint[1], input), -1)
                                      .mul_(along_channels(weight * inverse_deviation, input));
    return {input_grad, weight_grad, bias_grad, {}, {}};  // Autograd casts each to its input's type.
  }
};

/// The kernels take either memory format, but a dense one.
at::Tensor dense(const at::Tensor& tensor) { return tensor.contiguous(tensor.suggest_memory_format()); }

/// The same on the kernels that PyTorch has for it on a GPU.
struct FusedNormalize : torch::autograd::Function<FusedNormalize> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& weight,
                            const at::Tensor& bias, const std::pair<at::Tensor, at::Tensor>& running, double momentum,
                            double eps) {
    const int64_t channels = input.size(1);
    at::Tensor own;
    if (input.numel() > 0) {
      const auto [mean, invstd] = at::batch_norm_stats(input, eps);
      own = at::cat({mean, invstd, at::full({1}, input.numel() / channels, mean.options())});
    } else {
      // The kernel divides by the counts so far. Leaving this rank's row out would make the host wait.
      constexpr double kNextToNothing = 1e-30;
      own = at::ones({2 * channels + 1}, weight.options());
      own[-1].fill_(kNextToNothing);
    }
    const at::Tensor rows = interception().world->groups().gather_rows(own);
    const at::Tensor counts = rows.select(1, -1);
    const auto [mean, invstd] = at::batch_norm_gather_stats_with_counts(
        input, rows.narrow(1, 0, channels), rows.narrow(1, channels, channels), running.first.variable_data(),
        running.second.variable_data(), momentum, eps, counts);
    context->save_for_backward({input, weight, mean, invstd, counts.to(at::kInt)});
    return input.numel() > 0 ? at::batch_norm_elemt(input, weight, bias, mean, invstd, eps) : at::empty_like(input);
  }

  static variable_list backward(AutogradContext* context, const variable_list& outputs) {
    const variable_list saved = context->get_saved_variables();
    const auto& [input, weight, mean, invstd, counts] = std::tie(saved[0], saved[1], saved[2], saved[3], saved[4]);
    if (input.numel() == 0) {
      interception().world->all_reduce(at::zeros({2, mean.numel()}, mean.options()));
      return {at::zeros_like(input), at::zeros_like(weight), at::zeros_like(weight), {}, {}, {}};
    }
    const at::Tensor incoming = dense(outputs.front());
    const auto [sum, sum_times_centred, weight_grad, bias_grad] =
        at::batch_norm_backward_reduce(incoming, input, mean, invstd, weight, true, true, true);
    const at::Tensor joint = at::stack({sum, sum_times_centred});
    interception().world->all_reduce(joint);
    return {at::batch_norm_backward_elemt(incoming, input, mean, invstd, weight, joint[0], joint[1], counts),
            weight_grad,
            bias_grad,
            {},
            {},
            {}};
  }
};

at::Tensor normalize_jointly(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                             const at::Tensor& running_mean, const at::Tensor& running_var, double momentum,
                             double eps) {
  // Those kernels keep the counts in the statistics' type, for which half precision is too narrow.
  const auto is_fp32 = [](const at::Tensor& tensor) { return tensor.defined() && tensor.scalar_type() == at::kFloat; };
  if (input.is_cuda() && input.scalar_type() != at::kDouble && is_fp32(weight) && is_fp32(bias) &&
      is_fp32(running_mean) && is_fp32(running_var))
    return FusedNormalize::apply(dense(input), weight, bias, std::pair(running_mean, running_var), momentum, eps);
  const Moments moments = joint_moments(input.detach().to(c10::promoteTypes(input.scalar_type(), at::kFloat)));
  blend_into(running_mean, moments.mean, momentum);
  blend_into(running_var, moments.variance * moments.count / (moments.count - 1), momentum);
  return Normalize::apply(input, weight.defined() ? weight : at::ones_like(moments.mean),
                          bias.defined() ? bias : at::zeros_like(moments.mean), moments, eps);
}

at::Tensor batch_norm(const at::Tensor& input, const Optional& weight, const Optional& bias,
                      const Optional& running_mean, const Optional& running_var, bool is_training, double momentum,
                      double eps, bool uses_cudnn) {
  const auto is_ours = [](const Optional& tensor) {
    return tensor && interception().tensors.contains(tensor->unsafeGetTensorImpl());
  };
  if (!is_training || !(is_ours(weight) || is_ours(running_mean))) {
    return at::compositeimplicitautograd::batch_norm(input, weight, bias, running_mean, running_var, is_training,
                                                     momentum, eps, uses_cudnn);
  }
  const auto given = [](const Optional& tensor) { return tensor.value_or(at::Tensor()); };
  at::Tensor output =
      normalize_jointly(input, given(weight), given(bias), given(running_mean), given(running_var), momentum, eps);
  if (interception().recording != nullptr && output.requires_grad()) interception().recording->push_back(output);
  return output;
}

/// The tensor by which the operator knows a BatchNorm.
const void* identity_of(const nn::Module& norm, const std::string& name) {
  for (const auto& tensors : {norm.named_parameters(/*recurse=*/false), norm.named_buffers(/*recurse=*/false)}) {
    for (const char* key : {"weight", "running_mean"}) {
      if (tensors.contains(key)) return tensors[key].unsafeGetTensorImpl();
    }
  }
  throw ConfigError(name + " cannot be synchronised without a weight or running statistics; give it one of them");
}

}  // namespace

Synchronized::~Synchronized() = default;

bool is_synchronized(const at::Tensor& weight) { return interception().tensors.contains(weight.unsafeGetTensorImpl()); }

SyncBatchNormRecorder::SyncBatchNormRecorder() {
  if (interception().world != nullptr) interception().recording = &outputs_;
}

SyncBatchNormRecorder::~SyncBatchNormRecorder() {
  if (interception().recording == &outputs_) interception().recording = nullptr;
}

const std::vector<at::Tensor>& SyncBatchNormRecorder::outputs() const {
  const Interception& current = interception();
  const bool is_awaited = current.world != nullptr && current.world->size() > 1 &&
                          std::ranges::any_of(current.modules, &nn::Module::is_training);
  if (!is_awaited || !outputs_.empty()) return outputs_;
  throw Error(
      "the loss is a constant, and the model has skipped its SyncBN layers, in which the ranks wait for each other; "
      "run the network on an empty batch too, before returning the constant");
}

std::shared_ptr<void> synchronize_batch_norms(const World& world, const nn::Module& model, bool all) {
  std::unordered_set<const void*> tensors;
  std::vector<const nn::Module*> modules;
  for (const auto& item : model.named_modules("", /*include_self=*/false)) {
    if (!all && dynamic_cast<const Synchronized*>(item.value().get()) == nullptr) continue;
    if (kind_of(*item.value()) == ModuleKind::batch_norm &&
        tensors.insert(identity_of(*item.value(), item.key())).second)
      modules.push_back(item.value().get());
  }
  if (tensors.empty() || !world.is_launched()) return nullptr;
  Interception& current = interception();
  if (current.world != nullptr)
    throw Error("only one runner at a time can synchronise BatchNorm; destroy the other first");
  current.world = &world;
  current.tensors = std::move(tensors);
  current.modules = std::move(modules);
  for (const c10::DispatchKey key : {c10::DispatchKey::AutogradCPU, c10::DispatchKey::AutogradCUDA}) {
    current.libraries.emplace_back(torch::Library::IMPL, "aten", key, __FILE__, __LINE__)
        .impl("batch_norm", batch_norm);
  }
  return {&current, [](Interception* ended) { *ended = {}; }};
}

}  // namespace hookline
