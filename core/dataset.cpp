#include <hookline/core/dataset.h>

#include <ATen/ATen.h>

namespace hookline {

std::vector<int64_t> Dataset::sample_classes(int64_t index) const {
  Random random(0, 0, index);
  const at::Tensor labels = get(index, random).at("labels");
  const bool is_multi_hot = labels.is_floating_point() && labels.numel() > 1;
  const at::Tensor classes = (is_multi_hot ? labels.flatten().gt(0).nonzero() : labels).to(at::kLong).contiguous();
  return {classes.const_data_ptr<int64_t>(), classes.const_data_ptr<int64_t>() + classes.numel()};
}

}  // namespace hookline
