#include <hookline/parallel/parameter.h>

#include <hookline/parallel/bytes.h>
#include <hookline/parallel/groups.h>
#include <hookline/parallel/master_weights.h>
#include <hookline/parallel/shards.h>

namespace hookline {

void Parameter::publish() const {
  if (!master.defined() || is_sharded()) return;
  value.detach().copy_(master);
  published_version = master._version();
}

// By comparing, since a write through `data()` leaves no trace in the version counter.
void Parameter::update_master() const {
  if (!master.defined() || is_sharded() || is_master_ahead()) return;
  copy_changes(value.detach(), master);
  published_version = master._version();
}

void Parameter::set_weight(const at::Tensor& tensor) const {
  weight().detach().copy_(part(tensor.detach()));
  publish();
}

void Parameter::set_grad(const at::Tensor& gradient) {
  const at::Tensor copy = at::empty_like(weight(), wide_type()).copy_(part(gradient.detach()));
  clear_grad();
  (is_half() || is_sharded() ? wide_grad : value.mutable_grad()) = copy;
}

void Parameter::clear_grad() {
  value.mutable_grad().reset();
  wide_grad.reset();
}

void Parameter::settle_grad(bool widen) {
  at::Tensor& fresh = value.mutable_grad();
  if (!fresh.defined() || is_sharded()) return;
  if (fresh.is_sparse()) fresh = fresh.to_dense();
  if (wide_grad.defined()) {
    wide_grad.add_(fresh);
    fresh.reset();
  } else if (widen && is_half()) {
    wide_grad = fresh.to(at::kFloat);
    fresh.reset();
  }
}

void Parameter::halve(c10::ScalarType type, bool keeps_master) {
  if (is_sharded()) {
    if (!keeps_master) master = master.to(type);
    return value.set_data(hollow_like(value, type, absence_of(name)));
  }
  const at::Tensor original = value.variable_data();
  if (keeps_master) master = original;
  published_version = original._version();
  value.set_data(original.to(type));
}

at::Tensor Parameter::whole(const at::Tensor& part) const {
  if (!is_sharded() || !part.defined()) return part;
  const int64_t padding = shard_length(value.numel(), shard_world->size()) - part.numel();
  const at::Tensor rows = shard_world->groups().gather_rows(bytes_of(at::constant_pad_nd(part.detach(), {0, padding})));
  return from_bytes(rows.flatten(), value.sizes(), part.scalar_type());
}

at::Tensor Parameter::part(const at::Tensor& whole) const {
  if (!is_sharded() || !whole.defined() || whole.sizes() != value.sizes()) return whole;
  return shard_of(whole, shard_world->rank(), shard_world->size());
}

at::Tensor Parameter::for_saving(const at::Tensor& part) const {
  return is_sharded() && part.defined() ? stand_in_for(part, value.sizes()) : part;
}

at::Tensor Parameter::norm(const at::Tensor& part) const {
  if (!is_sharded()) return part.norm();
  const at::Tensor square = part.norm().to(at::kDouble).square();
  shard_world->all_reduce(square);
  return square.sqrt().to(part.scalar_type());
}

}  // namespace hookline
