#include <hookline/runner/forward_pass.h>

#include <cmath>

#include <ATen/TensorOperators.h>

#include <hookline/core/device_copies.h>
#include <hookline/core/torch_errors.h>
#include <hookline/parallel/constant_loss.h>
#include <hookline/parallel/sync_batch_norm.h>
#include <hookline/runner/stopwatch.h>

namespace hookline {
namespace {

at::Tensor mean_of(const at::Tensor& tensor) {
  const at::Tensor wide = tensor.is_floating_point() ? upcast(tensor) : tensor.to(at::kFloat);
  return wide.dim() == 0 ? wide : wide.mean();
}

void add_to(at::Tensor& sum, const at::Tensor& term) { sum = sum.defined() ? sum + term : term; }

double read_weight(const at::Tensor& weight) {
  const double number = weight.numel() == 1 ? weight.item<double>() : NAN;
  if (std::isfinite(number) && number >= 0) return number;
  throw Error(concat("the weight of its losses must be one number of at least 0, such as a count of tokens; got ",
                     weight.numel() == 1 ? concat(number) : concat("shape ", weight.sizes())));
}

/// For an operator's complaint in a user's own model, whose options we do not know.
std::string advice_on_batch(const Batch& batch) {
  std::vector<std::string> fields;
  for (const auto& [name, field] : batch)
    fields.push_back(concat(in_quotes(name), " of ", field.scalar_type(), ' ',
                            field.is_nested() ? "(nested)" : concat(field.sizes())));
  return concat("; the batch has ", join(fields), ", so make the sizes under model and the dataset's pipeline agree");
}

}  // namespace

ForwardPass::ForwardPass(const Runner& runner, PreparedModel& model, const EventBus& bus, DeferredReads& deferred)
    : runner_(runner), model_(model), bus_(bus), deferred_(deferred), upload_(model.device()) {
  train_log_.call_before_reading([&deferred] { deferred.run(); });
}

ForwardPass::Nested::~Nested() {
  pass_.batch_ = std::move(batch_);
  pass_.outputs_ = std::move(outputs_);
  pass_.val_log_ = val_log_;
}

void ForwardPass::log(std::string_view name, double value, double weight) {
  (val_log_ != nullptr ? *val_log_ : train_log_).update(name, value, weight);
}

void ForwardPass::fetch_batch(Loader& loader) {
  outputs_ = {};
  const auto fetch = [&] { bus_.timed("data", "runner", [&] { set_batch(loader.next()); }); };
  if (runner_.mode() == Mode::val) return fetch();
  const Stopwatch waiting(data_seconds_);
  fetch();
  training_samples_ += count_samples(batch_);
}

void ForwardPass::set_batch(Batch batch) {
  batch_ = std::move(batch);
  upload_(batch_);
  for (auto& [name, field] : batch_) {
    // Images arrive channels-last, on which a model's `view` would fail.
    if (!model_.is_channels_last() && field.dim() == 4 && field.layout() == at::kStrided) field = field.contiguous();
  }
}

void ForwardPass::run_model(const std::function<void()>& forward) {
  model_.precision().cast_inputs(batch_, model_.module());
  outputs_ = {.num_samples = count_samples(batch_)};
  try {
    if (model_.parallel().broadcast_buffers && val_log_ == nullptr) model_.broadcast_buffers();
    model_.strategy().before_forward();
    {
      const AutocastScope autocast(model_.precision(), model_.device().type());
      bus_.timed("forward", "runner", forward);
    }
    model_.strategy().after_forward();
  } catch (...) {
    const std::string context = "the model failed at " + runner_.position();
    if (!is_unexplained_torch_error(std::current_exception())) rethrow_with_context(context);
    std::throw_with_nested(Error(concat(context, ": ", message_of(std::current_exception()), advice_on_batch(batch_))));
  }
  deferred_.run();  // The device has this pass to get on with, while the host waits for the results of the last.
}

void ForwardPass::take_losses(LossOutputs given) {
  if (given.weight.defined()) given.weight = on_host(given.weight);  // It is read several times.
  // A mean over nothing is NaN, and counts for nothing.
  const bool is_empty = given.weight.defined() && read_weight(given.weight) == 0;
  for (const auto& [name, tensor] : given.losses) {
    if (!tensor.defined()) throw Error(concat("its output ", in_quotes(name), " is an undefined tensor"));
    const at::Tensor& mean = outputs_.values.set(name, is_empty ? at::zeros_like(mean_of(tensor)) : mean_of(tensor));
    if (contains(name, "loss") && !given.total.defined()) add_to(outputs_.loss, mean);
  }
  if (given.total.defined()) outputs_.loss = is_empty ? at::zeros_like(mean_of(given.total)) : mean_of(given.total);
  outputs_.tensors = std::move(given.tensors);
  outputs_.weight = std::move(given.weight);
}

void ForwardPass::compute_losses() {
  SyncBatchNormRecorder synchronized;
  run_model([&] { take_losses(model_.module().loss_and_outputs(batch_)); });
  if (outputs_.loss.defined() && !outputs_.loss.requires_grad() && c10::GradMode::is_enabled()) {
    outputs_.has_graph = false;
    outputs_.loss = with_graph(outputs_.loss, synchronized.outputs());
  }
  std::vector<at::Tensor> roots{outputs_.loss};
  for (const auto& [name, mean] : outputs_.values) roots.push_back(mean);
  log_losses();
  model_.strategy().expect_backward(roots);
}

void ForwardPass::set_outputs(Outputs outputs) {
  outputs_ = std::move(outputs);
  log_losses();
}

void ForwardPass::log_losses() {
  for (const auto& [name, mean] : outputs_.values) {
    if (name != "loss") log_mean(name, mean);
  }
  if (outputs_.loss.defined()) log_mean("loss", outputs_.loss);
}

void ForwardPass::log_mean(const std::string& name, const at::Tensor& mean, bool adds) {
  if (!logs_losses_) return;
  LogBuffer& buffer = val_log_ != nullptr ? *val_log_ : train_log_;
  const auto write = [&buffer, name, adds, weight = log_weight()](const at::Tensor& number) {
    adds ? buffer.add_to_last(name, number.item<double>()) : buffer.update(name, number.item<double>(), weight);
  };
  if (model_.device().is_cpu()) return write(mean);
  buffer.reserve(name);
  deferred_.add([write, download = Download(mean)] { write(download.get()); });
}

double ForwardPass::log_weight() const {
  return outputs_.weight.defined() ? outputs_.weight.item<double>() : static_cast<double>(outputs_.num_samples);
}

at::Tensor ForwardPass::with_graph(const at::Tensor& loss, std::vector<at::Tensor> activations) {
  if (loss.requires_grad()) return loss;
  for (const Parameter& parameter : model_.parameters()) {
    if (parameter.value.requires_grad()) activations.push_back(parameter.value);
  }
  return attach_constant_loss(upload(loss, model_.device()), activations);
}

void ForwardPass::compute_predictions() {
  run_model([&] {
    outputs_.tensors = model_.module().predict_outputs(batch_);
    if (outputs_.tensors.empty()) return;
    outputs_.predictions = outputs_.tensors.begin()->second = upcast(outputs_.tensors.begin()->second);
  });
}

void ForwardPass::run_for_side_effects() {
  run_model([&] { model_.module().loss_and_outputs(batch_); });
}

void ForwardPass::add_loss(const std::string& name, const at::Tensor& term) {
  if (outputs_.weight.defined() && log_weight() == 0) return;
  const at::Tensor mean = mean_of(term);
  if (name != "loss") log_mean(name, mean, /*adds=*/outputs_.values.contains(name));
  log_mean("loss", mean, /*adds=*/outputs_.loss.defined());
  add_to(outputs_.values[name], mean);
  add_to(outputs_.loss, mean);
  outputs_.has_graph = outputs_.has_graph || mean.requires_grad();
  model_.strategy().expect_backward({mean});
}

}  // namespace hookline
