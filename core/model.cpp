#include <hookline/core/model.h>

#include <utility>

namespace hookline {
namespace {

/// Each function of a pair calls the other by default. This ends the circle in a model that overrides neither.
template <class Result>
class DefaultCall {
 public:
  DefaultCall(const Model* model, const char* complaint) : outer_(current_) {
    if (current_ == model) throw Error(complaint);
    current_ = model;
  }
  DefaultCall(const DefaultCall&) = delete;
  DefaultCall& operator=(const DefaultCall&) = delete;
  ~DefaultCall() { current_ = outer_; }

 private:
  static inline thread_local const Model* current_ = nullptr;
  const Model* outer_;
};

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

Losses Model::loss(const Batch& batch) {
  const DefaultCall<Losses> call(this, "this model has no losses: give it a loss() function");
  return loss_and_outputs(batch).losses;
}

LossOutputs Model::loss_and_outputs(const Batch& batch) { return {loss(batch)}; }

at::Tensor Model::predict(const Batch& batch) {
  const DefaultCall<at::Tensor> call(this, "this model cannot be scored by a metric: give it a predict() function");
  const TensorMap outputs = predict_outputs(batch);
  return outputs.empty() ? at::Tensor() : outputs.begin()->second;
}

TensorMap Model::predict_outputs(const Batch& batch) { return {{"predictions", predict(batch)}}; }

bool Model::is_input(std::string_view field) const {
  return !contains(field, "label") && !contains(field, "target") && !contains(field, "box") &&
         !field.starts_with("gt_");
}

std::shared_ptr<Model> adapt_module(std::shared_ptr<torch::nn::Module> module, LossFunction loss,
                                    PredictFunction predict) {
  if (!module || !loss) throw Error("adapt_module needs a module and a loss function");
  return std::make_shared<AdaptedModule>(std::move(module), std::move(loss), std::move(predict));
}

}  // namespace hookline
