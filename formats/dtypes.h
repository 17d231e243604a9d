#pragma once

#include <cstdint>
#include <string_view>

#include <c10/core/ScalarType.h>
#include <c10/util/ArrayRef.h>

namespace hookline {

/// An element type and its name in each format, or "" where the format has none.
struct DtypeNames {
  c10::ScalarType type;
  std::string_view torch;
  std::string_view storage;
  std::string_view safetensors;
  std::string_view npy;
};

/// Null if `format` has no such name.
const DtypeNames* find_dtype(std::string_view DtypeNames::* format, std::string_view name);

/// Throws an Error for a type that no format holds.
const DtypeNames& names_of(c10::ScalarType type);

/// The size in bytes of a dense array. Throws an Error for a negative dimension or an absurd size.
uint64_t checked_bytes(c10::IntArrayRef shape, c10::ScalarType type);

}  // namespace hookline
