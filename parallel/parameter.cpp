#include <hookline/parallel/parameter.h>

#include <hookline/core/mapped_tensor.h>
#include <hookline/parallel/bytes.h>
#include <hookline/parallel/groups.h>
#include <hookline/parallel/master_weights.h>
#include <hookline/parallel/shards.h>

namespace hookline {

void Parameter::copy_master_to_model() const {
  if (!master.defined() || is_sharded()) return;
  value.detach().copy_(master);
  copied_version = master._version();
}

// By comparing, since a write through `data()` leaves no trace in the version counter.
void Parameter::update_master() const {
  if (!master.defined() || is_sharded() || is_master_ahead()) return;
  copy_changes(value.detach(), master);
  copied_version = master._version();
}

void Parameter::set_weight(const at::Tensor& tensor) const {
  weight().detach().copy_(local_shard(tensor.detach()));
  copy_master_to_model();
}

void Parameter::set_grad(const at::Tensor& gradient) {
  const at::Tensor copy = at::empty_like(weight(), wide_type()).copy_(local_shard(gradient.detach()));
  clear_grad();
  (is_half() || is_sharded() ? wide_grad : value.mutable_grad()) = copy;
}

void Parameter::clear_grad() {
  value.mutable_grad().reset();
  wide_grad.reset();
}

void Parameter::accumulate_grad(bool in_fp32) {
  at::Tensor& fresh = value.mutable_grad();
  if (!fresh.defined() || is_sharded()) return;
  if (fresh.is_sparse()) fresh = fresh.to_dense();
  if (wide_grad.defined()) {
    wide_grad.add_(fresh);
    fresh.reset();
  } else if (in_fp32 && is_half()) {
    wide_grad = fresh.to(at::kFloat);
    fresh.reset();
  }
}

void Parameter::halve(c10::ScalarType type, bool keeps_master) {
  if (is_sharded()) {
    if (!keeps_master) master = master.to(type);
    return value.set_data(storage_free_like(value, type, absence_of(name)));
  }
  const at::Tensor original = value.variable_data();
  if (keeps_master) master = original;
  copied_version = original._version();
  value.set_data(original.to(type));
}

at::Tensor Parameter::full_tensor(const at::Tensor& shard) const {
  if (!is_sharded() || !shard.defined()) return shard;
  const int64_t padding = shard_length(value.numel(), shard_world->size()) - shard.numel();
  const at::Tensor rows =
      shard_world->groups().gather_rows(bytes_of(at::constant_pad_nd(shard.detach(), {0, padding})));
  return from_bytes(rows.flatten(), value.sizes(), shard.scalar_type());
}

at::Tensor Parameter::local_shard(const at::Tensor& full) const {
  if (!is_sharded() || !full.defined() || full.sizes() != value.sizes()) return full;
  at::Tensor shard = shard_of(full, shard_world->rank(), shard_world->size());
  if (!is_mapped(full)) return shard;
  shard = shard.clone();  // So that a checkpoint passes through memory one shard at a time.
  drop_pages(full);
  return shard;
}

at::Tensor Parameter::for_saving(const at::Tensor& shard) const {
  return is_sharded() && shard.defined() ? meta_tensor_for(shard, value.sizes()) : shard;
}

at::Tensor Parameter::norm(const at::Tensor& shard) const {
  if (!is_sharded()) return shard.norm();
  const at::Tensor square = shard.norm().to(at::kDouble).square();
  shard_world->all_reduce(square);
  return square.sqrt().to(shard.scalar_type());
}

}  // namespace hookline
