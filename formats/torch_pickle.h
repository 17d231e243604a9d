#pragma once

#include <functional>
#include <string>
#include <vector>

#include <ATen/core/Tensor.h>

#include <hookline/formats/pickle_reader.h>

namespace hookline {

/// A block of tensor memory that a pickle refers to, and that the file holds elsewhere.
struct StorageRef {
  /// Reads the persistent id that `torch.save` writes. Gives nothing for other objects.
  static std::optional<StorageRef> from(const Pickle& pickle, const Pickle::Object& object);

  std::string key;
  c10::ScalarType type;
  uint64_t bytes;
  /// Where the tensor's offset counts from, in elements. Only PyTorch 0.3 and earlier made views of storages.
  int64_t view_offset = 0;
};

/// Returns a storage as a tensor of bytes, or an undefined tensor to leave its tensors out.
using StorageLoader = std::function<at::Tensor(const StorageRef&)>;

/// The data and tensors in a pickle of `torch.save`'s. Any other object becomes null.
Value decode_torch_pickle(const Pickle& pickle, const StorageLoader& load_storage);

/// The same from bytes. Without a loader, tensors become null.
Value unpickle(std::string bytes, const StorageLoader& load_storage = nullptr);

struct EncodedPickle {
  std::string bytes;
  /// The tensor whose elements, in row-major order, are the storage "0", "1" and so on.
  std::vector<at::Tensor> storages;
};

/// Uses only what `torch.load(weights_only=True)` allows.
EncodedPickle encode_torch_pickle(const Value& value);

}  // namespace hookline
