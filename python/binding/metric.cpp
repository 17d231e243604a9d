#include <hookline/python/binding/components.h>

namespace hookline::python {
namespace {

class HostedMetric final : public StatefulMetric {
 public:
  explicit HostedMetric(py::object adapter) : adapter_(std::move(adapter)) {}

  void process(const TensorMap& predictions, const Batch& batch) override {
    with_python([&] {
      adapter_->attr("process")(batch_to_python(batch), is_from_python(predictions)
                                                            ? batch_to_python(predictions)
                                                            : py::cast(predictions.begin()->second));
    });
  }

  Value take_state() override {
    return with_python([&] { return to_value(adapter_->attr("take_state")()); });
  }

  Scalars compute_metrics(const List& states) const override {
    return with_python([&] { return adapter_->attr("compute_metrics")(states).cast<Scalars>(); });
  }

 private:
  Object adapter_;
};

}  // namespace

std::shared_ptr<Metric> host_metric(const py::object& adapter) { return std::make_shared<HostedMetric>(adapter); }

}  // namespace hookline::python
