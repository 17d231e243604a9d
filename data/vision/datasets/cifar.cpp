// CIFAR-10 and CIFAR-100 (Krizhevsky, 2009), from the Python or the binary version, unpacked or not.

#include <algorithm>

#include <hookline/data/builtins.h>
#include <hookline/data/tensor_dataset.h>
#include <hookline/data/vision/datasets/locations.h>
#include <hookline/formats/download.h>
#include <hookline/formats/pickle_reader.h>
#include <hookline/formats/tar.h>

namespace hookline {
namespace {

namespace fs = std::filesystem;

constexpr size_t kCifarImageBytes = size_t{3} * 32 * 32;
constexpr uint64_t kLargestCifarFile = 1 << 30;

struct CifarSplit {
  std::string pixels;
  std::vector<int64_t> labels;
  std::vector<std::string> classes;
};

/// The list under a key of a pickled dict.
List pickled_list(const Pickle& pickle, const std::string& key) {
  const std::vector<Pickle::Id>& entries = pickle.root().entries;
  for (size_t i = 0; i + 1 < entries.size(); i += 2) {
    if (pickle.objects[entries[i]].scalar != Value(key)) continue;
    List items;
    for (const Pickle::Id item : pickle.objects[entries[i + 1]].parts) items.push_back(pickle.objects[item].scalar);
    return items;
  }
  throw Error("it has no " + in_quotes(key));
}

Pickle unpickle(std::string bytes) {
  ByteReader reader = ByteReader::of_bytes(std::move(bytes));
  return Pickle::read(reader);
}

/// The files of one version of one of the two datasets.
struct CifarVersion {
  std::string folder() const {
    if (classes == 10) return is_binary ? "cifar-10-batches-bin" : "cifar-10-batches-py";
    return is_binary ? "cifar-100-binary" : "cifar-100-python";
  }
  std::string archive() const { return concat("cifar-", classes, is_binary ? "-binary" : "-python", ".tar.gz"); }
  std::string names_file() const {
    if (classes == 10) return is_binary ? "batches.meta.txt" : "batches.meta";
    return is_binary ? "fine_label_names.txt" : "meta";
  }

  std::vector<std::string> batches(bool is_test) const {
    const char* ending = is_binary ? ".bin" : "";
    if (classes == 100) return {concat(is_test ? "test" : "train", ending)};
    if (is_test) return {concat("test_batch", ending)};
    std::vector<std::string> names;
    for (int number = 1; number <= 5; ++number) names.push_back(concat("data_batch_", number, ending));
    return names;
  }

  void add_batch(std::string bytes, CifarSplit& split) const {
    if (is_binary) {
      const size_t label_bytes = classes == 100 ? 2 : 1;
      if (bytes.empty() || bytes.size() % (label_bytes + kCifarImageBytes) != 0) throw Error("it is cut short");
      for (size_t start = label_bytes; start < bytes.size(); start += label_bytes + kCifarImageBytes) {
        split.labels.push_back(static_cast<uint8_t>(bytes[start - 1]));
        split.pixels.append(bytes, start, kCifarImageBytes);
      }
      return;
    }
    const Pickle pickle = unpickle(std::move(bytes));
    const List labels = pickled_list(pickle, classes == 100 ? "fine_labels" : "labels");
    for (const Value& label : labels) split.labels.push_back(label.integer());
    // The array is the one string of its size, so nothing of NumPy's has to be understood.
    const auto array = std::ranges::find_if(pickle.objects, [&](const Pickle::Object& object) {
      return object.scalar.is(Value::Kind::text) && object.scalar.text().size() == labels.size() * kCifarImageBytes;
    });
    if (array == pickle.objects.end()) throw Error("it has no image for each label");
    split.pixels += array->scalar.text();
  }

  std::vector<std::string> class_names(std::string bytes) const {
    std::vector<std::string> names = is_binary ? split(bytes, '\n') : std::vector<std::string>();
    std::erase(names, "");
    if (is_binary) return names;
    for (const Value& name :
         pickled_list(unpickle(std::move(bytes)), classes == 100 ? "fine_label_names" : "label_names"))
      names.push_back(name.text());
    return names;
  }

  /// `source` is a folder or an archive.
  CifarSplit read(const fs::path& source, bool is_test) const {
    std::vector<std::string> names = batches(is_test);
    names.push_back(names_file());
    const bool is_packed = !fs::is_directory(source);
    OrderedMap<std::string> packed =
        is_packed ? read_from_tar(source, names, kLargestCifarFile) : OrderedMap<std::string>();
    CifarSplit result;
    for (const std::string& name : names) {
      if (name == names.back() && !packed.contains(name) && !fs::exists(source / name)) break;
      try {
        std::string bytes = is_packed ? std::move(packed.at(name)) : read_bytes(source / name, kLargestCifarFile);
        if (name == names.back()) {
          result.classes = class_names(std::move(bytes));
        } else {
          add_batch(std::move(bytes), result);
        }
      } catch (const Error& error) {
        throw Error(concat((source / name).string(), ": ", error.what(), "; download it again"));
      }
    }
    return result;
  }

  int classes;
  bool is_binary;
};

/// 32x32 images in RGB order, as upstream has them.
class Cifar final : public TensorDataset {
 public:
  Cifar(CifarSplit split, Pipeline pipeline)
      : TensorDataset({{"inputs", at::from_blob(split.pixels.data(), {std::ssize(split.labels), 3, 32, 32}, at::kByte)
                                      .permute({0, 2, 3, 1})
                                      .clone(at::MemoryFormat::Contiguous)},
                       {"labels", at::tensor(split.labels)}},
                      std::move(pipeline)),
        classes_(std::move(split.classes)) {}

  std::vector<std::string> class_names() const override { return classes_; }

 private:
  std::vector<std::string> classes_;
};

/// `url` is "" unless the user has asked for a download.
CifarSplit find_cifar(const fs::path& root, int classes, bool is_test, const std::string& url) {
  for (const bool is_binary : {false, true}) {
    const CifarVersion version{classes, is_binary};
    for (const fs::path& folder : {root / version.folder(), root}) {
      if (fs::is_regular_file(folder / version.batches(is_test).front())) return version.read(folder, is_test);
    }
    if (fs::exists(root / version.archive())) return version.read(root / version.archive(), is_test);
  }
  const CifarVersion usual{classes, false};
  if (!url.empty()) return usual.read(local_file(url), is_test);
  throw Error(concat(fs::absolute(root).string(), " has neither ", usual.archive(), " nor ", usual.folder(),
                     ", nor the binary version; correct the path, or set download to true"));
}

}  // namespace

void add_cifar(Registry<Dataset>& registry) {
  for (const int classes : {10, 100}) {
    registry.add(concat("CIFAR", classes), [classes](const Config& config, const Registries& all) -> Builder<Dataset> {
      const auto url = config.get("url", "https://www.cs.toronto.edu/~kriz/" + CifarVersion{classes, false}.archive());
      return [=, root = read_folder(config), is_test = reads_test_split(config), pipeline = Pipeline(config, all),
              downloads = config.get("download", false)] {
        return std::make_shared<Cifar>(find_cifar(root, classes, is_test, downloads ? url : ""), pipeline);
      };
    });
  }
}

}  // namespace hookline
