#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <hookline/core/batch.h>
#include <hookline/core/field_role.h>
#include <hookline/core/random.h>
#include <hookline/core/value.h>

namespace hookline {

/// Examples by index. Several threads call `get` at once.
class HOOKLINE_API Dataset {
 public:
  virtual ~Dataset() = default;

  virtual int64_t size() const = 0;

  /// Draw all randomness from `random`, which depends only on the seed, the epoch and the index. That is what makes
  /// a run repeatable with any number of workers, and a resume exact.
  virtual Sample get(int64_t index, Random& random) const = 0;
  /// If the samples are just the rows of these contiguous CPU tensors, the loader copies them and does not call `get`.
  virtual const TensorMap* plain_rows() const { return nullptr; }

  /// By label, if it knows them. Checkpoints keep them for `hookline predict`.
  virtual std::vector<std::string> class_names() const { return {}; }
  /// Throws an Error that says where a label is not below `classes`, if it can tell without loading the samples.
  virtual void check_labels(int64_t /*classes*/) const {}
  /// The classes that a sample has, for ClassBalancedDataset. The default loads the sample for its "labels".
  virtual std::vector<int64_t> sample_classes(int64_t index) const;
  /// Red, green and blue of each class, if it has masks. Checkpoints keep them for overlays.
  virtual List class_palette() const { return {}; }
  /// The image file that a sample comes from, or "". A report shows it.
  virtual std::string sample_file(int64_t /*index*/) const { return {}; }
};

/// One step of a dataset's `pipeline`. Several threads call `apply` at once.
class HOOKLINE_API Transform {
 public:
  virtual ~Transform() = default;

  /// Replace the sample's tensors instead of writing into them: they may be the dataset's own memory.
  virtual void apply(Sample& sample, Random& random) const = 0;

  /// Whether it keeps fields of this role in step with the image, be it by moving both or neither. If not, a pipeline
  /// with such a field refuses it.
  virtual bool supports(FieldRole role) const { return role == FieldRole::other; }
};

}  // namespace hookline
