#include <hookline/data/builtins.h>
#include <hookline/data/tensor_dataset.h>
#include <hookline/formats/npy.h>

namespace hookline {
namespace {

/// NumPy's default is float64, and models are fp32.
at::Tensor floats_to_fp32(const at::Tensor& array) { return array.is_floating_point() ? array.to(at::kFloat) : array; }

/// Inputs and labels from two .npy files.
class ArrayDataset final : public TensorDataset {
 public:
  struct Options {
    Options(const Config& config, const Registries& registries)
        : inputs(config.get<std::string>("inputs")),
          labels(config.get<std::string>("labels")),
          pipeline(config, registries) {}

    std::string inputs;
    std::string labels;
    Pipeline pipeline;
  };

  explicit ArrayDataset(const Options& options) : TensorDataset(read(options), options.pipeline) {}

 private:
  static TensorMap read(const Options& options) {
    const at::Tensor inputs = floats_to_fp32(read_npy(options.inputs));
    const at::Tensor labels = floats_to_fp32(read_npy(options.labels));
    return {{"inputs", inputs}, {"labels", labels.is_floating_point() ? labels : labels.to(at::kLong)}};
  }
};

}  // namespace

void add_array_dataset(Registry<Dataset>& registry) { registry.add<ArrayDataset>("ArrayDataset"); }

}  // namespace hookline
