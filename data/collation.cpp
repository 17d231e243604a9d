#include <hookline/data/collation.h>

#include <algorithm>
#include <cstring>

#include <ATen/ops/empty.h>

#include <hookline/data/collate_fn.h>

namespace hookline {
namespace {

at::Tensor allocate_rows(at::IntArrayRef shape, const at::TensorOptions& options, at::MemoryFormat format) {
  try {
    return at::empty(shape, options, format);
  } catch (const c10::Error&) {
    throw Error(concat("there is not enough memory for a batch of shape ", shape,
                       "; lower samples_per_gpu or workers_per_gpu (batch_size or num_workers in mmengine)"));
  }
}

void require_dense(const std::string& name, const at::Tensor& field) {
  if (!field.defined() || field.layout() != at::kStrided)
    throw Error(
        concat(in_quotes(name), " is undefined or sparse; the dataset and its pipeline must give dense tensors"));
}

Batch allocate_batch(const Sample& first, int64_t rows, bool is_pinned) {
  if (first.empty() && !first.payload.has_value())
    throw Error("it has no fields; name those that the model needs in the keys of the pipeline's Collect");
  Batch batch;
  for (const auto& [name, field] : first) {
    require_dense(name, field);
    std::vector<int64_t> shape{rows};
    shape.insert(shape.end(), field.sizes().begin(), field.sizes().end());
    // An image's channels stay where they are in memory, which saves a transpose here and another in a convolution.
    const bool is_channels_last =
        field.dim() == 3 && !field.is_contiguous() && field.permute({1, 2, 0}).is_contiguous();
    batch.set(name, allocate_rows(shape, field.options().pinned_memory(is_pinned && field.is_cpu()),
                                  is_channels_last ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous));
  }
  return batch;
}

void copy_into_row(const Sample& sample, const Batch& batch, int64_t row) {
  if (sample.size() != batch.size()) {
    throw Error(concat("its fields (", join(sample.keys()), ") differ from the batch's (", join(batch.keys()),
                       "); end the pipeline with a Collect of those that all have"));
  }
  for (const auto& [name, field] : sample) {
    require_dense(name, field);
    const at::Tensor& rows = batch.at(name);
    if (field.sizes() != rows.sizes().slice(1) || field.scalar_type() != rows.scalar_type()) {
      throw Error(concat(in_quotes(name), " is ", field.scalar_type(), field.sizes(), " but ", rows.scalar_type(),
                         rows.sizes().slice(1),
                         " in the rest of the batch; bring all samples to one size and type in the dataset's pipeline, "
                         "as Resize and the crops do, or give the loader a collate_fn"));
    }
    const bool is_same_layout =
        rows.is_contiguous() ? field.is_contiguous() : field.strides() == rows.strides().slice(1);
    if (field.is_cpu() && rows.is_cpu() && is_same_layout && field.numel() > 0) {
      std::memcpy(static_cast<char*>(rows.data_ptr()) + row * field.nbytes(), field.const_data_ptr(), field.nbytes());
    } else {
      rows[row].copy_(field.detach());
    }
  }
}

}  // namespace

void Stacker::add(const Sample& sample) {
  if (added_ == 0) batch_ = allocate_batch(sample, samples_, is_pinned_);
  copy_into_row(sample, batch_, added_);
  if (sample.payload.has_value()) {
    payloads_.resize(samples_);
    payloads_[added_] = sample.payload;
  }
  ++added_;
}

Batch Stacker::take() {
  if (!payloads_.empty()) batch_.payload = std::move(payloads_);
  if (batch_.empty()) batch_.num_samples = samples_;
  return std::move(batch_);
}

Batch default_collate(const std::vector<Sample>& samples) {
  Stacker stacker(std::ssize(samples), /*is_pinned=*/false);
  for (const Sample& sample : samples) stacker.add(sample);
  return stacker.take();
}

Batch gather_rows(const TensorMap& fields, std::span<const int64_t> indices, bool is_pinned) {
  Batch batch;
  for (const auto& [name, field] : fields) {
    if (field.dim() == 0 || field.size(0) <= std::ranges::max(indices) || !field.is_cpu() || !field.is_contiguous()) {
      throw Error(concat(in_quotes(name), " of plain_rows must be contiguous, on the CPU, with a row for each sample"));
    }
    at::DimVector shape(field.sizes());
    shape.front() = std::ssize(indices);
    const at::Tensor& rows =
        batch.set(name, allocate_rows(shape, field.options().pinned_memory(is_pinned), at::MemoryFormat::Contiguous));
    const size_t row_bytes = rows.nbytes() / indices.size();
    const auto* from = static_cast<const char*>(field.const_data_ptr());
    auto* to = static_cast<char*>(rows.data_ptr());
    for (const int64_t index : indices) to = std::copy_n(from + index * row_bytes, row_bytes, to);
  }
  return batch;
}

}  // namespace hookline
