// LibTorch records a linear layer as a transpose and a product, and its backward pass tracks four more views and a
// broadcast. On narrow layers that costs more than the arithmetic, so here it is one node of the graph.

#include <hookline/models/kernels/linear.h>

#include <ATen/autocast_mode.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/saved_variable.h>

#include <hookline/core/tracing.h>
#include <hookline/models/kernels/choice.h>
#include <hookline/models/kernels/matmul.h>

namespace hookline {
namespace {

namespace autograd = torch::autograd;

class LinearBackward final : public autograd::Node {
 public:
  LinearBackward(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias)
      : Node(autograd::collect_next_edges(input, weight, bias)) {
    if (weight.requires_grad()) input_ = {input, /*is_output=*/false};
    if (input.requires_grad()) weight_ = {weight, /*is_output=*/false};
  }

  std::string name() const override { return "LinearBackward"; }

  void release_variables() override {
    const std::scoped_lock lock(mutex_);
    input_.reset_data();
    weight_.reset_data();
  }

 private:
  autograd::variable_list apply(autograd::variable_list&& incoming) override {
    const std::scoped_lock lock(mutex_);
    autograd::variable_list gradients(3);
    const at::Tensor& gradient = incoming.front();
    if (!gradient.defined()) return gradients;
    const at::Tensor input = input_.unpack();
    const at::Tensor weight = weight_.unpack();
    const bool is_tracked = c10::GradMode::is_enabled();  // It is on when a second derivative is wanted.
    std::optional<at::AutoDispatchBelowADInplaceOrView> untracked;
    if (!is_tracked) untracked.emplace();
    if (task_should_compute_output(0))
      gradients[0] = is_tracked ? gradient.mm(weight) : matrix_product(gradient, weight, Transposed::neither);
    if (task_should_compute_output(1))
      gradients[1] = is_tracked ? gradient.t().mm(input) : matrix_product(gradient, input, Transposed::left);
    if (task_should_compute_output(2)) gradients[2] = is_tracked ? gradient.sum(0) : sum_of_rows(gradient);
    return gradients;
  }

  autograd::SavedVariable input_;
  autograd::SavedVariable weight_;
};

/// LibTorch 2.11 keeps nodes in a shared_ptr with a deleter that does not recurse, and 2.13 in an intrusive_ptr.
template <class Kind, class Pointer = decltype(autograd::Edge::function), class... Arguments>
Pointer new_node(const Arguments&... arguments) {
  if constexpr (std::is_same_v<Pointer, std::shared_ptr<autograd::Node>>) {
    return Pointer(new Kind(arguments...), [](Kind* node) { deleteNode(node); });
  } else {
    return c10::make_intrusive<Kind>(arguments...);
  }
}

}  // namespace

at::Tensor linear(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias) {
  if (input.dim() < 2 || input.layout() != at::kStrided || !input.is_contiguous() || is_tracing() ||
      at::autocast::is_autocast_enabled(input.device().type())) {
    return at::linear(input, weight, bias);
  }
  if (input.dim() > 2) {
    if (!suits_simd_kernels({&input, &weight, &bias})) return at::linear(input, weight, bias);
    std::vector<int64_t> sizes = input.sizes().vec();
    sizes.back() = weight.size(0);
    return at::_unsafe_view(linear(input.flatten(0, -2), weight, bias), sizes);  // Writing to a true view costs a copy.
  }
  at::Tensor output;
  {
    const at::AutoDispatchBelowADInplaceOrView untracked;
    output = matrix_product(input, weight, Transposed::right, bias);
  }
  if (autograd::compute_requires_grad(input, weight, bias))
    autograd::set_history(output, new_node<LinearBackward>(input, weight, bias));
  return output;
}

}  // namespace hookline
