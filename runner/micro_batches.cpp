#include <hookline/runner/micro_batches.h>

#include <ATen/TensorOperators.h>
#include <ATen/ops/_foreach_mul.h>

#include <hookline/core/torch_errors.h>
#include <hookline/parallel/constant_loss.h>
#include <hookline/parallel/groups.h>

namespace hookline {
namespace {

using Gradients = std::vector<at::Tensor>;

/// Leaves the parameters without any. Each is in fp32 at least, or undefined.
Gradients take_gradients(ParameterTable& parameters) {
  Gradients taken;
  for (Parameter& parameter : parameters) {
    parameter.accumulate_grad(/*in_fp32=*/true);
    taken.push_back(parameter.grad());
    parameter.clear_grad();
  }
  return taken;
}

void add_gradients(ParameterTable& parameters, const Gradients& gradients) {
  for (Parameter& parameter : parameters) {
    const at::Tensor& gradient = gradients[parameter.index];
    if (!gradient.defined()) continue;
    parameter.accumulate_grad(/*in_fp32=*/true);
    at::Tensor& sum =
        parameter.is_half() || parameter.is_sharded() ? parameter.wide_grad : parameter.value.mutable_grad();
    sum = sum.defined() ? sum.add_(gradient) : gradient;
  }
}

void scale_gradients(Gradients gradients, const at::Tensor& factor) {
  std::erase_if(gradients, [](const at::Tensor& gradient) { return !gradient.defined(); });
  if (!gradients.empty()) at::_foreach_mul_(gradients, gradients.front().is_cpu() ? factor.cpu() : factor);
}

/// One of `count` slices, whose lengths differ by one at most.
Batch slice_of(const Batch& batch, int64_t index, int64_t count) {
  Batch slice = batch;
  if (count == 1) return slice;
  const int64_t samples = count_samples(batch);
  const int64_t begin = samples * index / count;
  const int64_t end = samples * (index + 1) / count;
  if (const auto* own = std::any_cast<std::shared_ptr<Splittable>>(&batch.payload))
    return (*own)->slice(batch, begin, end);
  constexpr const char* kRemedy = "; remove micro_batch, and lower the batch size and raise update_interval instead";
  for (auto& [name, field] : slice) {
    if (field.dim() == 0) continue;
    if (field.size(0) != samples)
      throw Error(concat("the batch cannot be split, as ", in_quotes(name), " has no row for each sample", kRemedy));
    field = field.slice(0, begin, end);
  }
  if (batch.num_samples) slice.num_samples = end - begin;
  if (!batch.payload.has_value()) return slice;
  const auto* payloads = std::any_cast<std::vector<std::any>>(&batch.payload);
  if (payloads == nullptr || std::ssize(*payloads) != samples)
    throw Error(concat("the batch cannot be split, as its payload is no vector with an item for each sample", kRemedy));
  slice.payload = std::vector(payloads->begin() + begin, payloads->begin() + end);
  return slice;
}

}  // namespace

void MicroBatches::compute_losses() {
  const Batch batch = forward_.batch();
  int64_t most = 0;
  int64_t fewest = INT64_MAX;
  for (const auto& of_rank : runner_.world().all_gather(std::vector{static_cast<double>(count_samples(batch))})) {
    most = std::max<int64_t>(most, std::lround(of_rank[0]));
    fewest = std::clamp<int64_t>(std::lround(of_rank[0]), 1, fewest);
  }
  const Value random_state = options_.is_auto ? model_.random_state().save() : Dict();
  if (options_.is_auto) statistics_.remember();

  std::optional<Outputs> joint;
  Gradients gradients;
  {
    // An attempt that fails must not leave its gradients in those of earlier iterations.
    const ScopeExit put_back([&, earlier = take_gradients(model_.parameters())] {
      for (Parameter& parameter : model_.parameters()) parameter.clear_grad();
      add_gradients(model_.parameters(), earlier);
      forward_.batch() = batch;
    });
    for (bool is_retry = false; true; is_retry = true) {
      const int64_t size = options_.is_auto ? progress_.micro_batch.value_or(INT32_MAX) : options_.size;
      // Under FSDP and SyncBN the ranks wait for each other in every pass, so all make as many.
      const int64_t count = std::clamp<int64_t>((most + size - 1) / size, 1, fewest);
      const int64_t largest = (most + count - 1) / count;
      if (largest > size && !options_.is_auto) {
        throw Error(concat("micro_batch cannot split a batch of ", most, " while another rank's has ", fewest,
                           "; raise it, or give the ranks batches of like size"));
      }
      if (count > 1 && (is_retry || !has_announced_)) announce(largest, most, is_retry);
      joint = attempt(batch, count);
      if (joint) break;
      if (count == fewest) {
        throw Error(concat("out of memory, even with micro-batches of ", largest,
                           "; use smaller inputs or a smaller model, with_cp, --amp, or FSDP"));
      }
      progress_.micro_batch = std::max<int64_t>((largest + 1) / 2, 1);
      for (Parameter& parameter : model_.parameters()) parameter.clear_grad();
      statistics_.restore();
      model_.random_state().restore(random_state);
    }
    gradients = take_gradients(model_.parameters());
  }
  if (joint->loss.defined()) joint->loss = with_gradients(joint->loss, std::move(gradients));
  forward_.set_outputs(std::move(*joint));
}

std::optional<Outputs> MicroBatches::attempt(const Batch& batch, int64_t count) {
  const World& world = runner_.world();
  // A rank that has run out of memory never gets to the next collective, so the others ask before they start one.
  if (options_.is_auto && world.size() > 1) world.groups().before_collective = [this] { meet_ranks(0); };
  model_.strategy().defer_reduction(true);
  forward_.set_logs_losses(false);
  const ScopeExit end([&] {
    if (world.size() > 1) world.groups().before_collective = nullptr;
    model_.strategy().defer_reduction(false);
    forward_.set_logs_losses(true);
  });
  is_peer_out_of_memory_ = false;
  try {
    return run_passes(batch, count);
  } catch (...) {
    if (!is_peer_out_of_memory_ && !(options_.is_auto && is_out_of_memory(std::current_exception()))) {
      if (count == 1) throw;
      rethrow_with_context(concat("micro_batch has split ", count_samples(batch), " samples into ", count, " parts"));
    }
  }
  if (!is_peer_out_of_memory_) meet_ranks(0, /*is_out_of_memory=*/true);
  forward_.outputs() = {};
  model_.strategy().abandon_pass();
  return std::nullopt;
}

// The sums so far are kept as a mean, as in gradient accumulation, since later weights are not known yet. All ranks
// divide by the mean of their weights, because FSDP reduces each micro-batch's gradient at once.
Outputs MicroBatches::run_passes(const Batch& batch, int64_t count) {
  Outputs joint{.num_samples = count_samples(batch), .has_graph = false};
  double total_weight = 0;
  for (int64_t index = 0; index < count; ++index) {
    forward_.batch() = slice_of(batch, index, count);
    forward_.compute_losses();
    bus_.emit(Event::before_backward);
    const Outputs outputs = std::exchange(forward_.outputs(), {});
    double share = static_cast<double>(outputs.num_samples) / static_cast<double>(joint.num_samples);
    double kept = 1;
    const double own_weight = outputs.weight.defined() ? outputs.weight.item<double>() : 0;
    if (const double weight = meet_ranks(own_weight); weight > 0 || total_weight > 0 || outputs.weight.defined()) {
      const double before = std::exchange(total_weight, total_weight + weight);
      share = total_weight > 0 ? own_weight / total_weight : 0;
      kept = total_weight > 0 ? before / total_weight : 1;
      joint.weight = at::scalar_tensor(total_weight, at::kDouble);
    }
    const auto blend = [&](at::Tensor& mean, const at::Tensor& value) {
      mean = mean.defined() ? mean.mul(kept).add_(value.detach(), share) : value.detach() * share;
    };
    for (const auto& [name, value] : outputs.values) blend(joint.values[name], value);
    if (!outputs.loss.defined()) continue;
    blend(joint.loss, outputs.loss);
    joint.has_graph = joint.has_graph || outputs.has_graph;
    for (Parameter& parameter : model_.parameters()) {
      if (kept != 1 && parameter.grad().defined()) parameter.grad().mul_(kept);
    }
    outputs.loss.backward(at::full_like(outputs.loss, loss_scale_ * share));
    for (Parameter& parameter : model_.parameters()) parameter.accumulate_grad(/*in_fp32=*/true);
  }
  meet_ranks(0);
  return joint;
}

double MicroBatches::meet_ranks(double weight, bool is_out_of_memory) {
  if (is_meeting_) return weight;  // The meeting is a collective too.
  is_meeting_ = true;
  const ScopeExit end([&] { is_meeting_ = false; });
  double mean = 0;
  for (const auto& of_rank : runner_.world().all_gather(std::vector{weight, is_out_of_memory ? 1.0 : 0.0})) {
    mean += of_rank[0] / runner_.world_size();
    is_peer_out_of_memory_ = is_peer_out_of_memory_ || (of_rank[1] != 0 && !is_out_of_memory);
  }
  if (is_peer_out_of_memory_) throw Error("another rank is out of memory");
  return mean;
}

at::Tensor MicroBatches::with_gradients(const at::Tensor& loss, Gradients gradients) {
  // DDP reduces when a backward pass reaches the parameters. FSDP has reduced already.
  at::Tensor attached = model_.is_sharded() ? loss.requires_grad_() : forward_.with_graph(loss);
  if (!attached.requires_grad()) return attached;
  attached.register_hook([&parameters = model_.parameters(), scale = loss_scale_,
                          held = std::make_shared<Gradients>(std::move(gradients))](const at::Tensor& factor) {
    if (held->empty()) throw Error("with micro_batch, a loss allows one backward pass; remove one of the two");
    scale_gradients(*held, factor / scale);
    add_gradients(parameters, std::exchange(*held, {}));
  });
  return attached;
}

void MicroBatches::announce(int64_t size, int64_t samples, bool was_out_of_memory) {
  has_announced_ = true;
  const std::string effect =
      statistics_.empty() ? "The gradient is that of the whole batch"
                          : concat(
                                "BatchNorm now takes its statistics from each micro-batch alone, and updates its "
                                "running ones as often, so results differ from those of the whole batch");
  log_line(was_out_of_memory ? LogLevel::warning : LogLevel::info,
           concat(was_out_of_memory ? "Out of memory at " + runner_.position() + ". " : "", "Each batch of ", samples,
                  " is split into micro-batches of at most ", size, ". ", effect));
}

}  // namespace hookline
