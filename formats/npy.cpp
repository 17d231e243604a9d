#include <hookline/formats/npy.h>

#include <algorithm>
#include <numeric>

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

#include <hookline/core/json.h>
#include <hookline/formats/byte_reader.h>
#include <hookline/formats/dtypes.h>
#include <hookline/formats/mapped_npy.h>
#include <hookline/formats/zip_reader.h>

namespace hookline {
namespace {

/// The header is a Python dict, which is JSON but for its quotes, its tuple, and Python 2's L after an integer.
Value read_header(ByteReader& reader) {
  constexpr uint32_t kMaxHeaderBytes = 1U << 16U;
  const std::string magic = reader.read(std::min<uint64_t>(reader.size(), 8));
  if (magic.starts_with("PK")) throw Error("this is an .npz archive; save each array with numpy.save");
  if (!magic.starts_with("\x93NUMPY") || magic.size() < 8) throw Error("not an .npy file; write it with numpy.save");
  const uint32_t length = magic[6] == 1 ? reader.read_number<uint16_t>() : reader.read_number<uint32_t>();
  if (length > kMaxHeaderBytes) throw Error(concat("damaged: a header of ", length, " bytes"));
  std::string header = reader.read(length);
  for (const auto& [python, json] : {std::pair{'\'', '"'}, {'(', '['}, {')', ']'}, {'L', ' '}}) {
    std::ranges::replace(header, python, json);
  }
  return parse_json(header);
}

/// How the numbers after the header are stored.
struct NpyLayout {
  /// Leaves the reader at the first number.
  explicit NpyLayout(ByteReader& reader) {
    const Value header = read_header(reader);
    const Value& descr = header.at("descr");
    const bool is_simple = descr.is(Value::Kind::text) && !descr.text().empty();
    const DtypeNames* dtype = is_simple ? find_dtype(&DtypeNames::npy, descr.text().substr(1)) : nullptr;
    if (dtype == nullptr) {
      throw Error(concat("the dtype ", to_json(descr), " is not one of plain numbers; convert the array with astype"));
    }
    type = dtype->type;
    is_big_endian = descr.text().front() == '>';
    for (const Value& extent : header.at("shape").list()) shape.push_back(extent.integer());
    bytes = checked_bytes(shape, type);
    reader.require(bytes);
    is_column_major = header.at("fortran_order").boolean();
    if (is_column_major) std::ranges::reverse(shape);
  }

  at::Tensor with_numpys_axes(const at::Tensor& stored) const {
    std::vector<int64_t> reversed(shape.size());
    std::iota(reversed.rbegin(), reversed.rend(), 0);
    return is_column_major ? stored.permute(reversed) : stored;
  }

  c10::ScalarType type;
  /// The slowest axis first.
  std::vector<int64_t> shape;
  uint64_t bytes;
  bool is_big_endian;
  bool is_column_major;
};

void swap_bytes(const at::Tensor& array) {
  auto* data = static_cast<char*>(array.data_ptr());
  const size_t width = array.itemsize();
  for (size_t at = 0, end = array.nbytes(); at < end; at += width) std::reverse(data + at, data + at + width);
}

at::Tensor read_array(ByteReader reader) {
  const NpyLayout layout(reader);
  const at::Tensor array = at::empty(layout.shape, layout.type);
  reader.read_into(array.data_ptr(), layout.bytes);
  if (layout.is_big_endian) swap_bytes(array);
  return layout.with_numpys_axes(array).contiguous();
}

}  // namespace

MappedNpy::MappedNpy(const std::filesystem::path& file) : name_(file.string()) {
  try {
    file_ = std::make_unique<MappedFile>(file);
    ByteReader reader = ByteReader::of_file(file);
    const NpyLayout layout(reader);
    if (reader.size() != file_->size()) throw Error("is still being written; start again when it is whole");
    if (reader.position() % c10::elementSize(layout.type) != 0)
      throw Error("its header is not padded as the format asks; write it with numpy.save");
    is_big_endian_ = layout.is_big_endian;
    stored_ = layout.with_numpys_axes(at::from_blob(file_->data() + reader.position(), layout.shape, layout.type));
  } catch (const Error&) {
    rethrow_with_context(name_);
  }
}

at::Tensor MappedNpy::decode(at::Tensor numbers) const {
  if (!file_->is_intact()) {
    throw Error(
        name_ +
        ": has changed during the run, or can no longer be read; restore it, and save new data under another name");
  }
  if (is_big_endian_) swap_bytes(numbers);
  return numbers;
}

at::Tensor read_npy(const std::filesystem::path& file) {
  try {
    return read_array(ByteReader::of_file(file));
  } catch (const Error&) {
    rethrow_with_context(file.string());
  }
}

TensorMap read_npz(const std::filesystem::path& file) {
  try {
    ByteReader::of_file(file);
    const ZipReader archive(file);
    TensorMap arrays;
    for (const std::string& name : archive.names()) {
      try {
        arrays.set(std::filesystem::path(name).stem().string(), read_array(ByteReader::of_bytes(archive.read(name))));
      } catch (const Error&) {
        rethrow_with_context(name);
      }
    }
    return arrays;
  } catch (const Error&) {
    rethrow_with_context(file.string());
  }
}

}  // namespace hookline
