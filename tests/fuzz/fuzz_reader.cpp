// The variable READER chooses one. A reader may refuse an input with an Error. Anything else is a fault.

#include <fstream>
#include <unistd.h>

#include <ATen/ops/zeros.h>

#include <hookline/core/dataset.h>
#include <hookline/core/log.h>
#include <hookline/core/mapped_tensor.h>
#include <hookline/core/model.h>
#include <hookline/data/vision/datasets/mask_reader.h>
#include <hookline/data/vision/decode_image.h>
#include <hookline/data/vision/images/picture.h>
#include <hookline/formats/idx.h>
#include <hookline/formats/mapped_npy.h>
#include <hookline/formats/npy.h>
#include <hookline/formats/pth.h>
#include <hookline/formats/safetensors.h>
#include <hookline/formats/tar.h>
#include <hookline/formats/torch_pickle.h>
#include <hookline/recipe/registries.h>
#include <hookline/tools/cli/training_log.h>

namespace {

using namespace hookline;
namespace fs = std::filesystem;

constexpr int64_t kMostPixels = 1 << 20;

/// Reads a tensor's first and last byte from instrumented code, so that ASan sees a view outside its memory.
void touch(const Value& value, int& budget) {
  if (--budget < 0) return;
  if (value.is(Value::Kind::list)) {
    for (const Value& item : value.list()) touch(item, budget);
  } else if (value.is(Value::Kind::dict)) {
    for (const auto& [key, member] : value.dict()) touch(member, budget);
  } else if (value.is(Value::Kind::tensor) && value.tensor().numel() > 0) {
    const at::Tensor& tensor = value.tensor();
    int64_t last = 0;
    for (int64_t dim = 0; dim < tensor.dim(); ++dim) last += (tensor.size(dim) - 1) * tensor.stride(dim);
    const auto* bytes = static_cast<const volatile char*>(tensor.const_data_ptr());
    [[maybe_unused]] const int sum = bytes[0] + bytes[(last + 1) * tensor.element_size() - 1];
  }
}

/// Since few mutations of a zip file get past its directory.
Value read_pickle(const fs::path& file) {
  ByteReader bytes = ByteReader::of_file(file);
  return decode_torch_pickle(Pickle::read(bytes), [](const StorageRef& ref) {
    return at::zeros({static_cast<int64_t>(std::min<uint64_t>(ref.bytes, 4096))}, at::kByte);
  });
}

Value read_tensors(const fs::path& file) {
  List tensors;
  for (const auto& [name, tensor] : read_safetensors(file)) tensors.emplace_back(tensor);
  return tensors;
}

Value read_mapped_npy(const fs::path& file) {
  const MappedNpy mapped(file);
  return mapped.copy(mapped.stored());
}

Value read_config(const fs::path& file) { return Config::load(file).peek(); }

Value read_picture(const fs::path& file) {
  Picture cropped(read_bytes(file, SIZE_MAX), kMostPixels, {});
  const cv::Size size = cropped.size();
  cropped.crop({size.width / 2, size.height / 3, size.width - size.width / 2, size.height - size.height / 2});
  cropped.pixels();
  return read_image(file, {.mode = ImageReadMode::gray, .max_pixels = kMostPixels});
}

const Registries& registries() {
  static const auto all = builtin_registries();
  return *all;
}

Value read_list(const char* type, const fs::path& file) {
  const auto dataset = registries().datasets.build({{"type", type}, {"ann_file", file.string()}, {"data_prefix", "."}});
  return dataset->size() > 0 ? std::ssize(dataset->sample_classes(dataset->size() - 1)) : 0;
}

Value read_export(const fs::path& file) {
  const auto weights = registries().models.build({{"type", "ExportedModel"}, {"file", file.string()}})->parameters();
  return List(weights.begin(), weights.end());
}

/// By their names, which are also the input's ending.
const OrderedMap<Value (*)(const fs::path&)> kReaders{
    {"pickle", read_pickle},
    {"pth", [](const fs::path& file) { return read_pth(file); }},
    {"mapped", [](const fs::path& file) { return read_pth(file, Tensors::map); }},
    {"safetensors", read_tensors},
    {"npy", [](const fs::path& file) -> Value { return read_npy(file); }},
    {"mapped_npy", read_mapped_npy},
    {"idx", [](const fs::path& file) -> Value { return read_idx(file); }},
    {"tar", [](const fs::path& file) -> Value { return std::ssize(read_from_tar(file, {"a"}, 1 << 20).keys()); }},
    {"pt2", read_export},
    {"json", read_config},
    {"yaml", read_config},
    {"image", read_picture},
    {"mask", [](const fs::path& file) -> Value { return MaskReader(true, {}, 255).read(file, kMostPixels).rows; }},
    {"list", [](const fs::path& file) { return read_list("CustomDataset", file); }},
    {"multi_label", [](const fs::path& file) { return read_list("MultiLabelDataset", file); }},
    {"regression", [](const fs::path& file) { return read_list("RegressionDataset", file); }},
    {"log", [](const fs::path& file) -> Value { return read_training_log(file), true; }}};

/// Only a large tensor is mapped. So that mutations still meet the structure, a mark stands for its zeros.
void write_input(std::string_view bytes, const fs::path& file) {
  constexpr std::string_view kZeros = "<zeros>";
  const size_t mark = bytes.find(kZeros);
  std::ofstream output(file, std::ios::binary);
  output << bytes.substr(0, mark);
  if (mark != std::string_view::npos)
    output << std::string(kLeastMappedBytes, '\0') << bytes.substr(mark + kZeros.size());
}

}  // namespace

extern "C" HOOKLINE_API int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const char* const reader = std::getenv("READER");
  static const fs::path file = concat("input.", reader != nullptr ? reader : "");
  static const auto read = kReaders.at(file.extension().string().substr(1));
  set_log_level(LogLevel::error);
  write_input({reinterpret_cast<const char*>(data), size}, file);
  try {
    int budget = 10'000;
    touch(read(file), budget);
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
