#include <hookline/formats/dtypes.h>

#include <algorithm>
#include <array>

#include <hookline/core/error.h>
#include <hookline/core/text.h>

namespace hookline {
namespace {

using Type = c10::ScalarType;

constexpr auto kDtypes = std::to_array<DtypeNames>({
    {Type::Float, "float32", "FloatStorage", "F32", "f4"},
    {Type::Double, "float64", "DoubleStorage", "F64", "f8"},
    {Type::Half, "float16", "HalfStorage", "F16", "f2"},
    {Type::BFloat16, "bfloat16", "BFloat16Storage", "BF16", ""},
    {Type::Long, "int64", "LongStorage", "I64", "i8"},
    {Type::Int, "int32", "IntStorage", "I32", "i4"},
    {Type::Short, "int16", "ShortStorage", "I16", "i2"},
    {Type::Char, "int8", "CharStorage", "I8", "i1"},
    {Type::Byte, "uint8", "ByteStorage", "U8", "u1"},
    {Type::Bool, "bool", "BoolStorage", "BOOL", "b1"},
    {Type::ComplexFloat, "complex64", "ComplexFloatStorage", "C64", ""},
    {Type::ComplexDouble, "complex128", "ComplexDoubleStorage", "", ""},
    {Type::UInt16, "uint16", "", "U16", "u2"},
    {Type::UInt32, "uint32", "", "U32", "u4"},
    {Type::UInt64, "uint64", "", "U64", "u8"},
    {Type::Float8_e4m3fn, "float8_e4m3fn", "", "F8_E4M3", ""},
    {Type::Float8_e5m2, "float8_e5m2", "", "F8_E5M2", ""},
});

}  // namespace

const DtypeNames* find_dtype(std::string_view DtypeNames::* format, std::string_view name) {
  for (const DtypeNames& names : kDtypes) {
    if (!name.empty() && names.*format == name) return &names;
  }
  return nullptr;
}

const DtypeNames& names_of(c10::ScalarType type) {
  for (const DtypeNames& names : kDtypes) {
    if (names.type == type) return names;
  }
  throw Error(concat("a tensor of type ", type, " cannot be saved; convert it first"));
}

uint64_t checked_bytes(c10::IntArrayRef shape, c10::ScalarType type) {
  constexpr size_t kMaxDimensions = 64;
  constexpr uint64_t kMaxBytes = uint64_t{1} << 56U;
  if (shape.size() > kMaxDimensions) throw Error(concat("damaged: an array of ", shape.size(), " dimensions"));
  uint64_t bytes = c10::elementSize(type);
  // A zero is skipped, as the strides of an empty array still hold the product of its other dimensions.
  for (const int64_t extent : shape) {
    if (extent < 0 || std::cmp_greater(extent, kMaxBytes / bytes))
      throw Error(concat("damaged: an array of shape ", shape));
    bytes *= std::max<int64_t>(extent, 1);
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : bytes;
}

}  // namespace hookline
