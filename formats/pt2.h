#pragma once

#include <filesystem>

#include <hookline/core/batch.h>
#include <hookline/core/value.h>
#include <hookline/formats/zip_reader.h>

namespace hookline {

/// What `torch.export` saves: graphs as JSON, and raw tensors. Nothing pickled in it is ever read.
/// Its errors do not name the file.
class Pt2Archive {
 public:
  explicit Pt2Archive(const std::filesystem::path& file);

  /// A JSON file under extra/, or null.
  Value extra(const std::string& name) const;
  /// The `graph_module` of a program. Throws for a version of the schema that is not known.
  Value program(const std::string& name) const;
  /// Its parameters and persistent buffers, by name.
  TensorMap weights(const std::string& program) const { return tensors("weights", program); }
  /// Its other tensors.
  TensorMap constants(const std::string& program) const { return tensors("constants", program); }

 private:
  TensorMap tensors(const std::string& kind, const std::string& program) const;

  ZipReader zip_;
  std::string root_;
};

/// From the schema's number.
c10::ScalarType pt2_dtype(int64_t number);

}  // namespace hookline
