// From a loader's batch to the model's outputs.

#include <ATen/TensorOperators.h>

#include <hookline/core/scope_exit.h>
#include <hookline/core/torch_errors.h>
#include <hookline/runner/runner_impl.h>

namespace hookline {
namespace {

at::Tensor mean_of(const at::Tensor& tensor) {
  const at::Tensor wide = tensor.is_floating_point() ? upcast(tensor) : tensor.to(at::kFloat);
  return wide.dim() == 0 ? wide : wide.mean();
}

void add_to(at::Tensor& sum, const at::Tensor& term) { sum = sum.defined() ? sum + term : term; }

/// For an operator's complaint in a user's own model, whose options we do not know.
std::string advice_on_batch(const Batch& batch) {
  std::vector<std::string> fields;
  for (const auto& [name, field] : batch)
    fields.push_back(concat(in_quotes(name), " of ", field.scalar_type(), ' ', field.sizes()));
  return concat("; the batch has ", join(fields), ", so make the sizes under model and the dataset's pipeline agree");
}

}  // namespace

void Runner::Impl::log_value(std::string_view name, double value, double weight) {
  if (validation == nullptr) return log_buffer.update(name, value, weight);
  if (!validation->is_padding) validation->log_buffer.update(name, value, weight);
}

void Runner::Impl::fetch_batch(Loader& loader) {
  outputs = {};
  bus.timed("data", "runner", [&] { place_batch(loader.next()); });
}

void Runner::Impl::place_batch(Batch loaded) {
  batch = std::move(loaded);
  for (auto& [name, field] : batch) {
    if (!device.is_cpu()) field = field.to(field.options().device(device), /*non_blocking=*/true);
    // Images arrive channels-last, on which a model's `view` would fail.
    if (!is_channels_last && field.dim() == 4 && field.layout() == at::kStrided) field = field.contiguous();
  }
}

void Runner::Impl::run_model(const std::function<void()>& forward) {
  precision.cast_inputs(batch);
  outputs = {.num_samples = count_samples(batch)};
  try {
    if (options.parallel.broadcast_buffers && validation == nullptr) broadcast_buffers();
    strategy->before_forward();
    {
      const AutocastScope autocast(precision, device.type());
      bus.timed("forward", "runner", forward);
    }
    strategy->after_forward();
  } catch (...) {
    const std::string context = "the model failed at " + runner.position();
    if (!is_unexplained_torch_error(std::current_exception())) rethrow_with_context(context);
    std::throw_with_nested(Error(concat(context, ": ", message_of(std::current_exception()), advice_on_batch(batch))));
  }
}

void Runner::Impl::compute_losses() {
  run_model([&] {
    for (const auto& [name, tensor] : model->loss(batch)) {
      if (!tensor.defined()) throw Error(concat("its output ", in_quotes(name), " is an undefined tensor"));
      const at::Tensor& mean = outputs.values.set(name, mean_of(tensor));
      if (contains(name, "loss")) add_to(outputs.loss, mean);
    }
  });
  std::vector<at::Tensor> roots{outputs.loss};
  const auto weight = static_cast<double>(outputs.num_samples);
  for (const auto& [name, mean] : outputs.values) {
    roots.push_back(mean);
    if (name != "loss") log_value(name, mean.item<double>(), weight);
  }
  if (outputs.loss.defined()) log_value("loss", outputs.loss.item<double>(), weight);
  strategy->expect_backward(roots);
}

void Runner::Impl::compute_predictions() {
  run_model([&] { outputs.predictions = upcast(model->predict(batch)); });
}

void Runner::forward() {
  if (impl_->batch.empty()) throw Error("there is no batch here; call forward() within an iteration");
  impl_->compute_losses();
}

void Runner::forward_without_grad(const std::function<bool()>& after_each) {
  Impl& impl = *impl_;
  if (impl.train_loader == nullptr || mode() != Mode::train)
    throw Error("forward_without_grad belongs after a training iteration or epoch");
  Loader& loader = *impl.train_loader;
  const ScopeExit restore([&, outer = std::pair(impl.batch, impl.outputs)] {
    std::tie(impl.batch, impl.outputs) = outer;
    loader.stop();
    impl.positioned_loader = nullptr;
  });
  const c10::NoGradGuard no_grad;
  loader.start(impl.pass(epoch(), 0));
  for (int64_t done = 0; done < loader.size(); ++done) {
    impl.fetch_batch(loader);
    impl.run_model([&] { model().loss(batch()); });
    if (!after_each()) return;
  }
}

void Runner::add_loss(const std::string& name, const at::Tensor& term) {
  if (!is_emitting(Event::before_backward)) throw Error("add_loss belongs in before_backward");
  const at::Tensor mean = mean_of(term);
  const auto amount = mean.item<double>();
  Outputs& outputs = impl_->outputs;
  const auto log = [&](const std::string& key, bool is_logged_already) {
    if (is_logged_already) return log_buffer().add_to_last(key, amount);
    log_buffer().update(key, amount, static_cast<double>(outputs.num_samples));
  };
  if (name != "loss") log(name, outputs.values.contains(name));
  log("loss", outputs.loss.defined());
  add_to(outputs.values[name], mean);
  add_to(outputs.loss, mean);
  strategy().expect_backward({mean});
}

}  // namespace hookline
