#include <hookline/data/tensor_dataset.h>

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
  for (const auto& [name, field] : fields_) sample.set(name, field.select(0, index));
  pipeline_.apply(sample, random);
  return sample;
}

}  // namespace hookline
