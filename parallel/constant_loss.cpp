#include <hookline/parallel/constant_loss.h>

#include <torch/csrc/autograd/custom_function.h>

namespace hookline {
namespace {

struct ConstantLoss : torch::autograd::Function<ConstantLoss> {
  static at::Tensor forward(torch::autograd::AutogradContext* context, const at::Tensor& loss, at::TensorList tensors) {
    context->saved_data["inputs"] = std::ssize(tensors) + 1;
    return loss.clone();
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& /*gradients*/) {
    return torch::autograd::variable_list(context->saved_data["inputs"].toInt());
  }
};

}  // namespace

at::Tensor attach_constant_loss(const at::Tensor& loss, const std::vector<at::Tensor>& tensors) {
  return ConstantLoss::apply(loss, at::TensorList(tensors));
}

}  // namespace hookline
