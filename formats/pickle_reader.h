#pragma once

#include <cstdint>
#include <vector>

#include <hookline/core/value.h>
#include <hookline/formats/byte_reader.h>

namespace hookline {

/// What a pickle describes, as inert data: a call is recorded and never made.
struct Pickle {
  using Id = uint32_t;
  enum class Kind : uint8_t { scalar, tuple, list, dict, global, call, persistent_id };

  struct Object {
    Kind kind = Kind::scalar;
    /// The scalar itself, or a global's "module.name".
    Value scalar;
    /// A sequence's items; a call's function and arguments; a persistent id's tuple.
    std::vector<Id> parts;
    /// Keys and values in turn. A call has them too if it makes a subclass of dict.
    std::vector<Id> entries;
  };

  /// Reads one pickle, and leaves the reader after it.
  static Pickle read(ByteReader& reader);

  const Object& root() const { return objects[root_id]; }
  /// Throws an Error if the object has fewer parts.
  const Object& part(const Object& object, size_t index) const;

  /// Objects refer to each other by index, as they may be shared and may form cycles.
  std::vector<Object> objects;
  Id root_id = 0;
};

}  // namespace hookline
