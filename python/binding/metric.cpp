#include <hookline/python/binding/components.h>

namespace hookline::python {
namespace {

class HostedMetric final : public StatefulMetric {
 public:
  explicit HostedMetric(py::object adapter) : adapter_(std::move(adapter)) {}

  void process(const TensorMap& predictions, const Batch& batch) override {
    with_python([&] {
      const bool is_one_tensor = !is_from_python(predictions) && predictions.size() == 1;
      adapter_->attr("process")(batch_to_python(batch),
                                is_one_tensor ? py::cast(predictions.begin()->second) : batch_to_python(predictions));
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
