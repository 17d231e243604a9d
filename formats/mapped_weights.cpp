#include <hookline/formats/mapped_weights.h>

#include <hookline/core/error.h>
#include <hookline/core/mapped_tensor.h>

namespace hookline {

std::shared_ptr<const MappedWeights> MappedWeights::of(const Dict& weights) {
  for (const auto& [name, weight] : weights) {
    if (weight.is(Value::Kind::tensor) && owner_of_mapping(weight.tensor()))
      return std::static_pointer_cast<const MappedWeights>(owner_of_mapping(weight.tensor()));
  }
  return nullptr;
}

at::Tensor MappedWeights::range(int64_t offset, int64_t bytes) const {
  if (offset < 0 || offset > static_cast<int64_t>(file_.size()) - bytes)
    throw Error("cut short or damaged: a tensor ends after the file");
  return view_mapping(file_.data() + offset, bytes, shared_from_this());
}

void MappedWeights::require_intact() const {
  if (!file_.is_intact())
    throw Error(path_.string() + ": was overwritten while it was being loaded; start again once it is whole");
}

}  // namespace hookline
