#include <hookline/data/builtins.h>
#include <hookline/data/tensor_dataset.h>
#include <hookline/formats/npy.h>
#include <hookline/formats/pth.h>

namespace hookline {
namespace {

TensorMap read_named_arrays(const std::filesystem::path& file) {
  if (to_lower(file.extension().string()) == ".npz") return read_npz(file);
  const Value root = read_pth(file);
  TensorMap arrays;
  for (const auto& [name, array] : root.is(Value::Kind::dict) ? root.dict() : Dict()) {
    if (array.is(Value::Kind::tensor)) arrays.set(name, array.tensor().detach());
  }
  if (arrays.empty()) throw Error(file.string() + ": holds no dict of tensors; save one, or use numpy.savez");
  return arrays;
}

/// `inputs` and `labels` from two .npy files, or any fields: `arrays` is a .npy file for each, or one file of all.
class ArrayDataset final : public TensorDataset {
 public:
  struct Options {
    Options(const Config& config, const Registries& registries) : pipeline(config, registries) {
      const std::optional<Config> arrays = config.get_optional<Config>("arrays");
      if (!arrays || config.is_probe()) {
        for (const char* name : {"inputs", "labels"}) files.set(name, config.get<std::string>(name));
      } else if (arrays->kind() == Value::Kind::dict) {
        for (const std::string& name : arrays->keys()) files.set(name, arrays->get<std::string>(name));
        config.require(!files.empty(), "arrays", "must name at least one file");
      } else {
        archive = arrays->as<std::string>();
      }
    }

    OrderedMap<std::string> files;
    std::string archive;
    Pipeline pipeline;
  };

  explicit ArrayDataset(const Options& options) : TensorDataset(read(options), options.pipeline) {}

 private:
  static TensorMap read(const Options& options) {
    TensorMap fields = options.files.empty() ? read_named_arrays(options.archive) : TensorMap();
    for (const auto& [name, file] : options.files) fields.set(name, read_npy(file));
    for (auto& [name, field] : fields) {
      // NumPy's default is float64, and models are fp32.
      if (field.is_floating_point() || name == "labels")
        field = field.to(field.is_floating_point() ? at::kFloat : at::kLong);
    }
    return fields;
  }
};

}  // namespace

void add_array_dataset(Registry<Dataset>& registry) { registry.add<ArrayDataset>("ArrayDataset"); }

}  // namespace hookline
