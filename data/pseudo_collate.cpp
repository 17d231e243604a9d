#include <ATen/ATen.h>

#include <hookline/core/shape_fields.h>
#include <hookline/data/builtins.h>
#include <hookline/data/collate_fn.h>

namespace hookline {
namespace {

/// mmengine's leaves images of several sizes to the data preprocessor. This one pads them and their masks with zeros,
/// and tells the preprocessor where.
class PseudoCollate final : public CollateFn {
 public:
  Batch collate(std::vector<Sample> samples) const override {
    const at::Tensor sizes = pad_to_largest(samples, "inputs");
    pad_to_largest(samples, "labels");
    Batch batch = default_collate(samples);
    if (sizes.defined()) batch.set(kPadShapeField, sizes);
    return batch;
  }

 private:
  /// Returns the heights and widths that they had, unless those were all the same.
  static at::Tensor pad_to_largest(std::vector<Sample>& samples, const char* name) {
    std::vector<int64_t> sides;
    for (const Sample& sample : samples) {
      const at::Tensor* field = sample.find(name);
      if (field == nullptr || !field->defined() || field->dim() < 2) return {};
      sides.insert(sides.end(), {field->size(-2), field->size(-1)});
    }
    if (std::equal(sides.begin() + 2, sides.end(), sides.begin())) return {};
    at::Tensor sizes = at::tensor(sides).view({-1, 2});
    const at::Tensor largest = sizes.amax(0);
    for (Sample& sample : samples) {
      at::Tensor& field = sample.at(name);
      field = at::constant_pad_nd(
          field, {0, largest[1].item<int64_t>() - field.size(-1), 0, largest[0].item<int64_t>() - field.size(-2)});
    }
    return sizes;
  }
};

}  // namespace

void add_pseudo_collate(Registry<CollateFn>& registry) { registry.add<PseudoCollate>("pseudo_collate"); }

}  // namespace hookline
