#include <hookline/formats/pt2.h>

#include <algorithm>
#include <array>

#include <ATen/ops/empty.h>

#include <hookline/core/json.h>
#include <hookline/formats/byte_reader.h>
#include <hookline/formats/dtypes.h>

namespace hookline {
namespace {

/// Minor versions only add fields, and a field that is not known is refused where it is met.
constexpr int64_t kSchemaMajor = 8;

std::filesystem::path readable(const std::filesystem::path& file) {
  ByteReader::of_file(file);
  return file;
}

std::vector<int64_t> fixed_sizes(const Value& list) {
  std::vector<int64_t> sizes;
  for (const Value& size : list.list()) sizes.push_back(size.at("as_int").integer());
  return sizes;
}

}  // namespace

c10::ScalarType pt2_dtype(int64_t number) {
  constexpr std::array kTypes{at::kByte,          at::kChar,  at::kShort,   at::kInt,         at::kLong,
                              at::kHalf,          at::kFloat, at::kDouble,  at::kComplexHalf, at::kComplexFloat,
                              at::kComplexDouble, at::kBool,  at::kBFloat16};
  if (number < 1 || number > std::ssize(kTypes))
    throw Error(concat("the tensor type number ", number, " is not supported"));
  return kTypes[number - 1];
}

Pt2Archive::Pt2Archive(const std::filesystem::path& file) : zip_(readable(file)) {
  constexpr std::string_view kMark = "archive_format";
  for (const std::string& name : zip_.names()) {
    if (name.ends_with(concat('/', kMark))) root_ = name.substr(0, name.size() - kMark.size());
  }
  if (root_.empty()) throw Error("it is no .pt2 archive; write one with hookline_export");
}

Value Pt2Archive::extra(const std::string& name) const {
  const std::string entry = concat(root_, "extra/", name);
  return std::ranges::count(zip_.names(), entry) > 0 ? parse_json(zip_.read(entry)) : Value();
}

Value Pt2Archive::program(const std::string& name) const {
  const Value whole = parse_json(zip_.read(concat(root_, "models/", name, ".json")));
  const Value& version = whole.at("schema_version");
  if (version.at("major").integer() != kSchemaMajor) {
    throw Error(concat("its schema version is ", version.at("major").integer(), '.', version.at("minor").integer(),
                       " and this hookline reads ", kSchemaMajor, ".x; export it with PyTorch 2.11 to 2.13"));
  }
  return whole.at("graph_module");
}

TensorMap Pt2Archive::tensors(const std::string& kind, const std::string& program) const {
  const std::string folder = concat(root_, "data/", kind, '/');
  const Value listing = parse_json(zip_.read(concat(folder, program, '_', kind, "_config.json")));
  TensorMap storages;
  TensorMap found;
  for (const auto& [name, entry] : listing.at("config").dict()) {
    if (entry.at("use_pickle").boolean())
      throw Error(concat(in_quotes(name), " is no plain tensor, and is not supported"));
    const Value& meta = entry.at("tensor_meta");
    const c10::ScalarType type = pt2_dtype(meta.at("dtype").integer());
    const std::string record = folder + entry.at("path_name").text();
    if (!storages.contains(record))
      zip_.read_into(
          record, storages.set(record, at::empty({static_cast<int64_t>(zip_.size_of(record))}, at::kByte)).data_ptr());
    const std::vector<int64_t> sizes = fixed_sizes(meta.at("sizes"));
    // `as_strided` checks that the view lies within the storage.
    found.set(name, checked_bytes(sizes, type) == 0
                        ? at::empty(sizes, type)
                        : storages.at(record).view(type).as_strided(sizes, fixed_sizes(meta.at("strides")),
                                                                    meta.at("storage_offset").at("as_int").integer()));
  }
  return found;
}

}  // namespace hookline
