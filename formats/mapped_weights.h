#pragma once

#include <memory>

#include <hookline/core/value.h>
#include <hookline/formats/mapped_file.h>

namespace hookline {

/// A file of weights whose large tensors stay in it, copy-on-write.
class HOOKLINE_API MappedWeights : public std::enable_shared_from_this<MappedWeights> {
 public:
  explicit MappedWeights(const std::filesystem::path& path) : path_(path), file_(path, /*is_writable=*/true) {}

  /// The one that some of these tensors lie in, or null.
  static std::shared_ptr<const MappedWeights> of(const Dict& weights);

  /// A tensor of bytes.
  at::Tensor range(int64_t offset, int64_t bytes) const;
  /// For after its tensors have been read. Throws an Error that names the file, if it has been written to meanwhile.
  void require_intact() const;

 private:
  std::filesystem::path path_;
  MappedFile file_;
};

}  // namespace hookline
