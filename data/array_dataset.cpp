#include <hookline/core/paths.h>
#include <hookline/data/builtins.h>
#include <hookline/data/collation.h>
#include <hookline/data/tensor_dataset.h>
#include <hookline/formats/mapped_npy.h>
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

/// NumPy's default is float64, and models are fp32.
at::Tensor as_trained_on(const std::string& name, const at::Tensor& field) {
  if (field.is_floating_point()) return field.to(at::kFloat);
  return name == "labels" ? field.to(at::kLong) : field;
}

/// `roles`: by the name of a field, "mask", "boxes" or "image".
FieldRoles read_roles(const Config& config) {
  const FieldRoles known{{"mask", FieldRole::mask}, {"boxes", FieldRole::boxes}, {"image", FieldRole::image}};
  const Config section = config.section("roles");
  FieldRoles roles;
  for (const std::string& name : section.keys()) roles.set(name, known.at(section.choice(name, known.keys())));
  return roles;
}

/// `inputs` and `labels` from two .npy files, or any fields: `arrays` is a .npy file for each, or one file of all.
class ArrayDataset final : public TensorDataset, public BatchReader {
 public:
  struct Options {
    Options(const Config& config, const Registries& registries)
        : roles(read_roles(config)), pipeline(config, registries, roles) {
      const std::optional<Config> arrays = config.get_optional<Config>("arrays");
      if (!arrays || config.is_probe()) {
        for (const char* name : {"inputs", "labels"}) files.set(name, get_path(config, name));
      } else if (arrays->kind() == Value::Kind::dict) {
        for (const std::string& name : arrays->keys()) files.set(name, get_path(*arrays, name));
        config.require(!files.empty(), "arrays", "must name at least one file");
      } else {
        archive = as_path(*arrays);
      }
    }

    OrderedMap<std::string> files;
    std::string archive;
    FieldRoles roles;
    Pipeline pipeline;
  };

  explicit ArrayDataset(const Options& options) : ArrayDataset(options, map_large_files(options)) {}

  Sample get(int64_t index, Random& random) const override {
    Sample sample = TensorDataset::get(index, random);
    for (const auto& [name, array] : mapped_) sample.set(name, as_trained_on(name, array->copy(sample.at(name))));
    pipeline_.apply(sample, random);
    return sample;
  }

  const TensorMap* plain_rows() const override {
    return mapped_.empty() && pipeline_.empty() ? TensorDataset::plain_rows() : nullptr;
  }

  /// Asking whether a mapped file has changed is a system call, which costs more than a small sample's copy.
  std::optional<Batch> get_batch(std::span<const int64_t> indices, bool is_pinned) const override {
    const TensorMap* stored = TensorDataset::plain_rows();
    if (stored == nullptr || !pipeline_.empty()) return std::nullopt;
    Batch batch = gather_rows(*stored, indices, is_pinned);
    for (const auto& [name, array] : mapped_) {
      const at::Tensor rows = as_trained_on(name, array->decode(batch.at(name)));
      batch.set(name, is_pinned ? rows.pin_memory() : rows);
    }
    return batch;
  }

  void check_labels(int64_t classes) const override {
    if (pipeline_.empty()) TensorDataset::check_labels(classes);
  }

 private:
  using Mapped = OrderedMap<std::shared_ptr<const MappedNpy>>;

  ArrayDataset(const Options& options, Mapped mapped)
      : TensorDataset(read(options, mapped)), mapped_(std::move(mapped)), pipeline_(options.pipeline) {}

  /// A small file is copied: it may then be overwritten during the run.
  static Mapped map_large_files(const Options& options) {
    constexpr uint64_t kLargestCopied = uint64_t{64} << 20U;
    Mapped mapped;
    for (const auto& [name, file] : options.files) {
      std::error_code unreadable;
      if (std::filesystem::file_size(file, unreadable) > kLargestCopied && !unreadable)
        mapped.set(name, std::make_shared<MappedNpy>(file));
    }
    return mapped;
  }

  static TensorMap read(const Options& options, const Mapped& mapped) {
    TensorMap fields = options.files.empty() ? read_named_arrays(options.archive) : TensorMap();
    for (auto& [name, field] : fields) field = as_trained_on(name, field);
    for (const auto& [name, file] : options.files)
      fields.set(name, mapped.contains(name) ? mapped.at(name)->stored() : as_trained_on(name, read_npy(file)));
    for (const std::string& name : options.roles.keys()) {
      if (!fields.contains(name))
        throw Error(concat("roles names no field ", in_quotes(name), "; ", suggest(name, fields.keys())));
    }
    return fields;
  }

  Mapped mapped_;
  Pipeline pipeline_;
};

}  // namespace

void add_array_dataset(Registry<Dataset>& registry) { registry.add<ArrayDataset>("ArrayDataset"); }

}  // namespace hookline
