#include <hookline/formats/safetensors.h>

#include <algorithm>

#include <ATen/ops/empty.h>

#include <hookline/core/json.h>
#include <hookline/core/mapped_tensor.h>
#include <hookline/formats/atomic_file.h>
#include <hookline/formats/byte_reader.h>
#include <hookline/formats/dtypes.h>
#include <hookline/formats/mapped_weights.h>

namespace hookline {
namespace {

constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.
constexpr std::string_view kMetadata = "__metadata__";

/// `budget` is the size of the data that no tensor has taken yet: tensors that overlap could outgrow the file.
/// `mapped` is the file, or null to read the tensor.
at::Tensor read_tensor(ByteReader& reader, const Value& entry, uint64_t data_start, uint64_t& budget,
                       const MappedWeights* mapped) {
  const DtypeNames* dtype = find_dtype(&DtypeNames::safetensors, entry.at("dtype").text());
  if (dtype == nullptr) throw Error(concat("the dtype ", in_quotes(entry.at("dtype").text()), " is not supported"));
  std::vector<int64_t> shape;
  for (const Value& extent : entry.at("shape").list()) shape.push_back(extent.integer());
  const uint64_t bytes = checked_bytes(shape, dtype->type);
  const List& offsets = entry.at("data_offsets").list();
  if (offsets.size() != 2 || value_cast<uint64_t>(offsets[0]) + bytes != value_cast<uint64_t>(offsets[1])) {
    throw Error("damaged: its offsets do not fit its shape");
  }
  if (bytes > budget) throw Error("cut short or damaged: the tensors are larger than the file");
  budget -= bytes;
  const uint64_t start = data_start + offsets[0].integer();
  if (mapped != nullptr && bytes >= kLeastMappedBytes && start % c10::elementSize(dtype->type) == 0)
    return mapped->range(static_cast<int64_t>(start), static_cast<int64_t>(bytes)).view(dtype->type).view(shape);
  reader.seek(start);
  at::Tensor tensor = at::empty(shape, dtype->type);
  reader.read_into(tensor.data_ptr(), bytes);
  return tensor;
}

}  // namespace

TensorMap read_safetensors(const std::filesystem::path& file) { return read_safetensors(file, Tensors::load); }

TensorMap read_safetensors(const std::filesystem::path& file, Tensors tensors) {
  std::string context = file.string();
  try {
    ByteReader reader = ByteReader::of_file(file);
    const auto header_bytes = reader.read_number<uint64_t>();
    if (header_bytes > kMaxHeaderBytes) throw Error("not a safetensors file: its header would be over 100 MB");
    const Value header = parse_json(reader.read(header_bytes));
    const uint64_t data_start = reader.position();
    uint64_t budget = reader.remaining();
    const auto mapped = tensors == Tensors::map ? std::make_shared<MappedWeights>(file) : nullptr;
    TensorMap found;
    for (const auto& [name, entry] : header.dict()) {
      context = concat(file.string(), ": tensor ", in_quotes(name));
      if (name != kMetadata) found.set(name, read_tensor(reader, entry, data_start, budget, mapped.get()));
    }
    return found;
  } catch (const Error&) {
    rethrow_with_context(context);
  }
}

void write_safetensors(const std::filesystem::path& file, const TensorMap& tensors) {
  // Widest elements first, so that each tensor is aligned for readers that map the file.
  std::vector<TensorMap::Item> items(tensors.begin(), tensors.end());
  std::ranges::stable_sort(items, std::greater(), [](const auto& item) { return item.second.itemsize(); });
  Dict header{{std::string(kMetadata), Dict{{"format", "pt"}}}};
  uint64_t offset = 0;
  for (const auto& [name, tensor] : items) {
    const std::string_view dtype = names_of(tensor.scalar_type()).safetensors;
    if (dtype.empty()) throw Error(concat(name, ": safetensors cannot hold ", tensor.scalar_type(), "; use .pth"));
    header.set(name, Dict{{"dtype", std::string(dtype)},
                          {"shape", List(tensor.sizes().begin(), tensor.sizes().end())},
                          {"data_offsets", List{offset, offset + tensor.nbytes()}}});
    offset += tensor.nbytes();
  }
  std::string text = to_json(header);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const uint64_t header_bytes = text.size();

  AtomicFile output(file);
  output.write(&header_bytes, sizeof header_bytes);
  output.write(text);
  for (const auto& [name, tensor] : items) {
    const at::Tensor dense = tensor.detach().cpu().contiguous();
    output.write(dense.const_data_ptr(), dense.nbytes());
  }
  output.commit();
}

}  // namespace hookline
