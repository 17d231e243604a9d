#include <hookline/parallel/gradient_hooks.h>

#include <torch/csrc/autograd/engine.h>

namespace hookline {
namespace {

namespace autograd = torch::autograd;

class PostHook final : public autograd::FunctionPostHook {
 public:
  explicit PostHook(std::function<void()> action) : action_(std::move(action)) {}

  autograd::variable_list operator()(const autograd::variable_list& outputs,
                                     const autograd::variable_list& /*inputs*/) override {
    action_();
    return outputs;
  }

 private:
  std::function<void()> action_;
};

}  // namespace

bool GradientHooks::refresh() {
  std::vector<Parameter*> trainable;
  std::vector<autograd::Edge> accumulators;
  for (Parameter* parameter : parameters_) {
    if (!parameter->value.requires_grad()) continue;
    trainable.push_back(parameter);
    accumulators.push_back(autograd::impl::gradient_edge(parameter->value));
  }
  if (accumulators == accumulators_) return false;
  detach();
  trainable_ = std::move(trainable);
  accumulators_ = std::move(accumulators);
  for (size_t i = 0; i < accumulators_.size(); ++i) {
    keys_.push_back(
        accumulators_[i].function->add_post_hook(std::make_unique<PostHook>([this, i] { on_gradient_(i); })));
  }
  return true;
}

bool GradientHooks::is_in_graph(size_t index) const {
  return autograd::get_current_graph_task_nodes_in_graph()->contains(accumulators_[index].function.get());
}

void GradientHooks::detach() {
  for (size_t i = 0; i < keys_.size(); ++i) accumulators_[i].function->del_post_hook(keys_[i]);
  keys_.clear();
}

void after_backward(std::function<void()> action) {
  // The engine runs a callback where it lies in a vector, which moves if that callback queues another.
  autograd::Engine::get_default_engine().queue_callback(
      [held = std::make_shared<std::function<void()>>(std::move(action))] {
        const std::function<void()> running = std::move(*held);
        running();
      });
}

}  // namespace hookline
