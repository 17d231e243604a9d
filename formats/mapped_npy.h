#pragma once

#include <memory>
#include <string>

#include <ATen/core/Tensor.h>

#include <hookline/formats/mapped_file.h>

namespace hookline {

/// A .npy file that stays on disk.
class MappedNpy {
 public:
  explicit MappedNpy(const std::filesystem::path& file);

  /// A view of the file, in the file's byte order. Read its parts through `copy` or `decode`.
  const at::Tensor& stored() const { return stored_; }
  /// The numbers of a part of `stored`. Throws an Error if the file has changed.
  at::Tensor copy(const at::Tensor& part) const { return decode(part.clone(at::MemoryFormat::Contiguous)); }
  /// The same, in place, for parts that the caller has just copied into a contiguous tensor.
  at::Tensor decode(at::Tensor numbers) const;

 private:
  std::string name_;
  std::unique_ptr<MappedFile> file_;
  at::Tensor stored_;
  bool is_big_endian_ = false;
};

}  // namespace hookline
