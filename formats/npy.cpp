#include <hookline/formats/npy.h>

#include <algorithm>
#include <numeric>

#include <ATen/ops/empty.h>

#include <hookline/core/json.h>
#include <hookline/formats/byte_reader.h>
#include <hookline/formats/dtypes.h>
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

at::Tensor read_array(ByteReader reader) {
  const Value header = read_header(reader);
  const Value& descr = header.at("descr");
  const bool is_simple = descr.is(Value::Kind::text) && !descr.text().empty();
  const DtypeNames* dtype = is_simple ? find_dtype(&DtypeNames::npy, descr.text().substr(1)) : nullptr;
  if (dtype == nullptr) {
    throw Error(concat("the dtype ", to_json(descr), " is not one of plain numbers; convert the array with astype"));
  }
  std::vector<int64_t> shape;
  for (const Value& extent : header.at("shape").list()) shape.push_back(extent.integer());
  const uint64_t bytes = checked_bytes(shape, dtype->type);
  reader.require(bytes);

  const bool is_column_major = header.at("fortran_order").boolean();
  if (is_column_major) std::ranges::reverse(shape);
  at::Tensor array = at::empty(shape, dtype->type);
  auto* data = static_cast<char*>(array.data_ptr());
  reader.read_into(data, bytes);
  if (descr.text().front() == '>') {
    for (uint64_t at = 0; at < bytes; at += array.itemsize()) std::reverse(data + at, data + at + array.itemsize());
  }
  if (!is_column_major) return array;
  std::vector<int64_t> reversed(shape.size());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return array.permute(reversed).contiguous();
}

}  // namespace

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
