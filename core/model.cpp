#include <hookline/core/model.h>

#include <utility>

namespace hookline {
namespace {

class AdaptedModule final : public Model {
 public:
  AdaptedModule(std::shared_ptr<torch::nn::Module> module, LossFunction loss, PredictFunction predict)
      : module_(std::move(module)), loss_(std::move(loss)), predict_(std::move(predict)) {
    // Registering the module's parts, and not the module, keeps a prefix out of their names.
    for (const auto& item : module_->named_parameters(/*recurse=*/false)) {
      register_parameter(item.key(), item.value(), item.value().requires_grad());
    }
    for (const auto& item : module_->named_buffers(/*recurse=*/false)) register_buffer(item.key(), item.value());
    for (const auto& item : module_->named_children()) register_module(item.key(), item.value());
  }

  Losses loss(const Batch& batch) override { return loss_(batch); }
  at::Tensor predict(const Batch& batch) override { return predict_ ? predict_(batch) : Model::predict(batch); }

  void train(bool on) override {
    Model::train(on);
    module_->train(on);
  }

 private:
  std::shared_ptr<torch::nn::Module> module_;
  LossFunction loss_;
  PredictFunction predict_;
};

}  // namespace

at::Tensor Model::predict(const Batch& /*batch*/) {
  throw Error("this model cannot be scored by a metric: give it a predict() function");
}

std::shared_ptr<Model> adapt_module(std::shared_ptr<torch::nn::Module> module, LossFunction loss,
                                    PredictFunction predict) {
  if (!module || !loss) throw Error("adapt_module needs a module and a loss function");
  return std::make_shared<AdaptedModule>(std::move(module), std::move(loss), std::move(predict));
}

}  // namespace hookline
