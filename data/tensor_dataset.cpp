#include <hookline/data/tensor_dataset.h>

#include <algorithm>

#include <ATen/core/LegacyTypeDispatch.h>

namespace hookline {

TensorDataset::TensorDataset(TensorMap fields, Pipeline pipeline)
    : fields_(std::move(fields)), pipeline_(std::move(pipeline)) {
  for (const auto& [name, field] : fields_) {
    if (field.dim() == 0) throw Error(concat(in_quotes(name), " is a single value; it needs a row for each sample"));
    size_ = fields_.begin()->second.size(0);
    if (field.size(0) != size_) {
      throw Error(concat(in_quotes(name), " has ", field.size(0), " rows and ", in_quotes(fields_.begin()->first),
                         " has ", size_, "; each needs one row for each sample"));
    }
  }
}

Sample TensorDataset::get(int64_t index, Random& random) const {
  Sample sample;
  {
    const at::AutoDispatchBelowADInplaceOrView untracked;  // Recording a view for autograd costs more than making it.
    for (const auto& [name, field] : fields_) sample.set(name, field.select(0, index));
  }
  pipeline_.apply(sample, random);
  return sample;
}

const TensorMap* TensorDataset::plain_rows() const {
  const bool are_plain = std::ranges::all_of(fields_, [](const auto& named) {
    return named.second.is_cpu() && named.second.layout() == at::kStrided && named.second.is_contiguous();
  });
  return are_plain && pipeline_.empty() ? &fields_ : nullptr;
}

}  // namespace hookline
