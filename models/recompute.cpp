#include <hookline/models/recompute.h>

#include <algorithm>

#include <ATen/ThreadLocalState.h>
#include <ATen/autocast_mode.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

namespace hookline {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// Sets a generator's state, and returns the one that it had.
at::Tensor exchange_random_state(c10::Device device, const at::Tensor& state) {
  at::Generator generator = at::globalContext().defaultGenerator(device);
  const std::scoped_lock lock(generator.mutex());
  at::Tensor before = generator.get_state();
  if (state.defined()) generator.set_state(state);
  return before;
}

struct Replay : torch::CustomClassHolder {
  std::function<at::Tensor(const at::Tensor&)> function;
  variable_list parameters;
  variable_list buffers;
  at::Tensor random_state;
  /// Autocast's settings, and that gradients are on.
  at::ThreadLocalState modes;
};

/// The parameters are inputs of this node, so their gradients arrive through the outer graph. A nested backward pass
/// into them would fire the hooks of DDP and FSDP in a graph of its own.
struct Recompute : torch::autograd::Function<Recompute> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, at::TensorList /*parameters*/,
                            const c10::intrusive_ptr<Replay>& replay) {
    context->save_for_backward({input});
    context->saved_data["replay"] = c10::IValue::make_capsule(replay);
    return replay->function(input);
  }

  static variable_list backward(AutogradContext* context, const variable_list& incoming) {
    const auto replay = c10::static_intrusive_pointer_cast<Replay>(context->saved_data["replay"].toCapsule());
    variable_list sources{context->get_saved_variables().front().detach().requires_grad_()};
    sources.insert(sources.end(), replay->parameters.begin(), replay->parameters.end());
    variable_list statistics(replay->buffers.size());
    std::ranges::transform(replay->buffers, statistics.begin(),
                           [](const at::Tensor& buffer) { return buffer.clone(); });

    const at::Tensor later_state = exchange_random_state(sources.front().device(), replay->random_state);
    at::Tensor output;
    {
      const at::ThreadLocalStateGuard as_in_forward(replay->modes);
      output = replay->function(sources.front());
      at::autocast::clear_cache();
    }
    exchange_random_state(sources.front().device(), later_state);

    variable_list gradients = torch::autograd::grad({output}, sources, incoming, false, false, /*allow_unused=*/true);
    for (size_t i = 0; i < statistics.size(); ++i) replay->buffers[i].variable_data().copy_(statistics[i]);
    gradients.emplace_back();
    return gradients;
  }
};

}  // namespace

at::Tensor recompute_in_backward(const torch::nn::Module& owner,
                                 const std::function<at::Tensor(const at::Tensor&)>& function,
                                 const at::Tensor& input) {
  if (!c10::GradMode::is_enabled()) return function(input);
  const auto replay = c10::make_intrusive<Replay>();
  replay->function = function;
  replay->parameters = owner.parameters();
  std::erase_if(replay->parameters, [](const at::Tensor& parameter) { return !parameter.requires_grad(); });
  replay->buffers = owner.buffers();
  replay->random_state = exchange_random_state(input.device(), {});
  return Recompute::apply(input, at::TensorList(replay->parameters), replay);
}

}  // namespace hookline
