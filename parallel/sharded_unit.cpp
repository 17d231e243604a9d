#include <hookline/parallel/sharded_unit.h>

#include <hookline/core/mapped_tensor.h>
#include <hookline/parallel/bytes.h>
#include <hookline/parallel/master_weights.h>
#include <hookline/parallel/shards.h>

namespace hookline {
namespace {

/// Shards of different types share one message, and each must start where its type can.
constexpr int64_t kAlignment = 16;

/// Copies a full tensor into one row for each rank. What is left over in the rows is padding.
void cut_into_rows(const at::Tensor& full, const at::Tensor& rows) {
  const at::Tensor flat = full.reshape({-1});
  const int64_t padding = rows.numel() - flat.numel();
  rows.copy_((padding > 0 ? at::constant_pad_nd(flat, {0, padding}) : flat).view(rows.sizes()));
}

void join_rows(const at::Tensor& rows, const at::Tensor& full) {
  if (full.is_contiguous() && full.numel() == rows.numel()) {
    full.view(rows.sizes()).copy_(rows);
  } else {
    full.copy_(rows.reshape({-1}).narrow(0, 0, full.numel()).view(full.sizes()));
  }
}

}  // namespace

ShardedUnit::ShardedUnit(const World& world, const std::vector<Parameter*>& parameters, const ParallelOptions& options,
                         std::shared_ptr<SharedMemory> shared_memory)
    : world_(world),
      shared_memory_(std::move(shared_memory)),
      offloads_(options.cpu_offload),
      compares_all_weights_(options.compares_all_weights) {
  for (Parameter* parameter : parameters) {
    const at::Tensor shard = shard_of(parameter->value.detach(), world.rank(), world.size());
    // Weights that were built on disk have not gone to the device yet.
    const c10::Device device = is_mapped(parameter->value) ? world.groups().device : shard.device();
    parameter->master = at::empty(shard.sizes(), shard.options().device(offloads_ ? at::kCPU : device)).copy_(shard);
    if (parameter->value.device() != device) parameter->value.set_data(at::empty_like(parameter->value, device));
    parameter->shard_world = &world;
    parameter->value.set_data(
        storage_free_like(parameter->value, parameter->value.scalar_type(), absence_of(parameter->name)));
    members_.push_back({parameter, shard_length(parameter->value.numel(), world.size())});
  }
}

void ShardedUnit::start_gathering() {
  if (is_gathered_ || gathering_.output.defined()) return;
  int64_t bytes = 0;
  for (Member& member : members_) {
    member.gather_offset = bytes;
    bytes += (member.length * member.parameter->value.element_size() + kAlignment - 1) / kAlignment * kAlignment;
  }
  if (bytes == 0) return;
  auto& [work, input, output] = gathering_;
  // Offloaded shards are put together in pinned memory, and go to the GPU in one copy.
  const c10::Device device = members_.front().parameter->value.device();
  const bool is_staged = offloads_ && !device.is_cpu();
  input = at::empty({bytes}, at::device(is_staged ? at::kCPU : device).dtype(at::kByte).pinned_memory(is_staged));
  output = at::empty({world_.size() * bytes}, at::device(device).dtype(at::kByte));
  for (Member& member : members_) {
    const at::Tensor& shard = member.parameter->master;
    member.master_version = shard._version();
    from_bytes(input.slice(0, member.gather_offset), shard.sizes(), member.parameter->value.scalar_type()).copy_(shard);
  }
  if (is_staged) input = input.to(device, /*non_blocking=*/true);
  if (shared_memory_) return shared_memory_->all_gather(output, input);
  work = world_.groups().backend_for(input)._allgather_base(output, input);
}

void ShardedUnit::gather() {
  start_gathering();
  if (!gathering_.output.defined()) return;
  const InFlight arrived = std::exchange(gathering_, {});
  arrived.wait();
  const at::Tensor rows = arrived.output.view({world_.size(), -1});
  for (Member& member : members_) {
    const at::Tensor& value = member.parameter->value;
    // The precision may have changed the type since the last time.
    if (member.full.defined() && member.full.scalar_type() == value.scalar_type()) {
      refill_memory(member.full);
    } else {
      member.full = at::empty_like(value);
      member.storage_free = storage_free_like(value, value.scalar_type(), absence_of(member.parameter->name));
    }
    const at::Tensor own_rows = rows.narrow(1, member.gather_offset, member.length * value.element_size());
    if (member.length > 0) join_rows(own_rows.view(value.scalar_type()), member.full);
    value.set_data(member.full);
    member.gathered_version = value._version();
  }
  is_gathered_ = true;
}

void ShardedUnit::release() {
  std::exchange(gathering_, {}).wait();
  if (!std::exchange(is_gathered_, false)) return;
  for (const Member& member : members_) {
    const Parameter& parameter = *member.parameter;
    // A write through `data()` leaves the version counter alone. Comparing every weight would slow each step, so that
    // is done for those that no optimizer moves, such as a momentum encoder's.
    const bool may_hide_a_write = (compares_all_weights_ || !parameter.value.requires_grad()) &&
                                  parameter.master._version() == member.master_version;
    if (may_hide_a_write || parameter.value._version() != member.gathered_version ||
        !parameter.value.is_alias_of(member.full))
      copy_changes(parameter.local_shard(parameter.value.detach()).to(parameter.master.device()), parameter.master);
    member.parameter->value.set_data(member.storage_free);
    free_memory(member.full, absence_of(member.parameter->name));
  }
}

void ShardedUnit::start_reducing() {
  take_offloaded_gradients();
  int64_t length = 0;
  c10::ScalarType type = at::kFloat;
  for (Member& member : members_) {
    if (!member.parameter->value.requires_grad()) continue;
    reduced_.push_back(&member);
    member.reduce_offset = std::exchange(length, length + member.length);
    type = c10::promoteTypes(type, member.parameter->wide_type());
  }
  if (reduced_.empty()) return;
  // Each row ends with a mark for each parameter, whose sum says whether any rank had a gradient for it.
  auto& [work, input, output] = reducing_;
  output =
      at::empty({length + std::ssize(reduced_)}, at::device(members_.front().parameter->value.device()).dtype(type));
  input = at::empty({world_.size() * output.numel()}, output.options());
  const at::Tensor rows = input.view({world_.size(), -1});
  rows.slice(1, length).fill_(1);
  for (int64_t mark = length; Member* member : reduced_) {
    const at::Tensor gradient = std::exchange(member->parameter->value.mutable_grad(), {});
    const at::Tensor own_rows = rows.narrow(1, member->reduce_offset, member->length);
    member->has_own_gradient = gradient.defined();
    if (gradient.defined()) {
      cut_into_rows(gradient.to_dense(), own_rows);
    } else {
      own_rows.zero_();
      rows.select(1, mark).zero_();
    }
    ++mark;
  }
  if (shared_memory_) return shared_memory_->reduce_scatter(output, input);
  input.mul_(1.0 / world_.size());  // Before the sum, which could otherwise overflow.
  work = world_.groups().backend_for(input)._reduce_scatter_base(output, input);
}

void ShardedUnit::finish_reducing() {
  if (!reducing_.output.defined()) return;
  const InFlight arrived = std::exchange(reducing_, {});
  arrived.wait();
  if (!offloads_ || arrived.output.is_cpu()) return add_gradients(arrived.output);
  offloaded_.emplace(arrived.output);
}

void ShardedUnit::take_offloaded_gradients() {
  if (const std::optional<Download> arriving = std::exchange(offloaded_, std::nullopt)) add_gradients(arriving->get());
}

void ShardedUnit::abandon_reduction() {
  std::exchange(reducing_, {}).wait();
  reduced_.clear();
  offloaded_.reset();
}

void ShardedUnit::add_gradients(const at::Tensor& reduced) {
  int64_t mark = reduced.numel() - std::ssize(reduced_);
  for (const Member* member : std::exchange(reduced_, {})) {
    Parameter& parameter = *member->parameter;
    const at::Tensor users = reduced[mark++];
    if (!member->has_own_gradient && users.item<double>() == 0) continue;
    const at::Tensor gradient = reduced.narrow(0, member->reduce_offset, parameter.master.numel())
                                    .to(parameter.master.options().dtype(parameter.wide_type()));
    parameter.wide_grad = parameter.wide_grad.defined() ? parameter.wide_grad.add_(gradient) : gradient;
  }
}

}  // namespace hookline
