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

void TensorDataset::check_labels(int64_t classes) const {
  const at::Tensor* field = fields_.find("labels");
  if (field == nullptr || field->numel() != size_ || field->is_floating_point() || !pipeline_.empty()) return;
  const at::Tensor labels = field->flatten().to(at::kLong);
  constexpr int64_t kIgnored = -100;  // By PyTorch's losses, which a plugin's model may use.
  const at::Tensor bad = labels.ge(classes).logical_or(labels.lt(0).logical_and(labels.ne(kIgnored))).nonzero();
  if (bad.numel() == 0) return;
  const auto sample = bad[0].item<int64_t>();
  throw Error(concat("sample ", sample, ": its label is ", labels[sample].item<int64_t>(), " and the model has ",
                     classes, " classes; number the labels from 0, or raise num_classes"));
}

}  // namespace hookline
