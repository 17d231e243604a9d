#include <hookline/data/builtins.h>
#include <hookline/data/tensor_dataset.h>
#include <hookline/data/vision/datasets/locations.h>
#include <hookline/formats/idx.h>

namespace hookline {
namespace {

namespace fs = std::filesystem;

/// Looks for the makers' name and for the one that some unpackers give, plain or gzipped.
at::Tensor read_part(const fs::path& folder, const std::string& stem, int dimensions) {
  for (const char* separator : {"-", "."}) {
    for (const char* ending : {"", ".gz"}) {
      const fs::path file = folder / concat(stem, separator, "idx", dimensions, "-ubyte", ending);
      if (!fs::is_regular_file(file)) continue;
      at::Tensor array = read_idx(file);
      if (array.dim() == dimensions) return array;
      throw Error(concat(file.string(), ": expected ", dimensions, " dimensions, got shape ", array.sizes()));
    }
  }
  throw Error(concat(fs::absolute(folder).string(), " has no ", stem, "-idx", dimensions,
                     "-ubyte, plain or .gz; correct data_prefix, or run tools/get_data.sh for Fashion-MNIST"));
}

/// Grey 28x28 images, as bytes, in MNIST's four files.
class Mnist final : public TensorDataset {
 public:
  struct Options {
    Options(const Config& config, const Registries& registries)
        : folder(read_folder(config)),
          split(reads_test_split(config) ? "t10k" : "train"),
          pipeline(config, registries) {}

    fs::path folder;
    std::string split;
    Pipeline pipeline;
  };

  explicit Mnist(const Options& options)
      : TensorDataset({{"inputs", read_part(options.folder, options.split + "-images", 3)},
                       {"labels", read_part(options.folder, options.split + "-labels", 1).to(at::kLong)}},
                      options.pipeline) {}
};

}  // namespace

void add_mnist(Registry<Dataset>& registry) {
  registry.add<Mnist>("MNIST");
  registry.add<Mnist>("FashionMNIST");
}

}  // namespace hookline
