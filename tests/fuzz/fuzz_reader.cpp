// Built once for each READER. A reader may refuse an input with an Error. Anything else is a fault.

#include <sys/mman.h>
#include <unistd.h>

#include <ATen/ops/zeros.h>

#include <hookline/formats/idx.h>
#include <hookline/formats/npy.h>
#include <hookline/formats/pth.h>
#include <hookline/formats/safetensors.h>
#include <hookline/formats/torch_pickle.h>

namespace {

using namespace hookline;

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

Value read(std::string_view reader, const std::string& file) {
  if (reader == "pth") return read_pth(file);
  if (reader == "npy") return read_npy(file);
  if (reader == "idx") return read_idx(file);
  if (reader == "safetensors") {
    List tensors;
    for (const auto& [name, tensor] : read_safetensors(file)) tensors.emplace_back(tensor);
    return tensors;
  }
  // The pickle alone, since few mutations of a zip file get past its checksums.
  ByteReader bytes = ByteReader::of_file(file);
  return decode_torch_pickle(Pickle::read(bytes), [](const StorageRef& ref) {
    return at::zeros({static_cast<int64_t>(std::min<uint64_t>(ref.bytes, 4096))}, at::kByte);
  });
}

}  // namespace

extern "C" HOOKLINE_API int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const int memory = memfd_create("input", 0);
  if (ftruncate(memory, 0) != 0 || pwrite(memory, data, size, 0) < 0) std::abort();
  try {
    int budget = 10'000;
    touch(read(READER, concat("/proc/self/fd/", memory)), budget);
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
