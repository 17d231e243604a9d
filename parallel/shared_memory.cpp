#include <hookline/parallel/shared_memory.h>

#include <fcntl.h>
#include <random>
#include <sys/mman.h>
#include <unistd.h>

#include <hookline/core/log.h>
#include <hookline/core/mapped_tensor.h>
#include <hookline/core/scope_exit.h>
#include <hookline/parallel/groups.h>
#include <hookline/parallel/parameter.h>
#include <hookline/parallel/shards.h>

namespace hookline {
namespace {

/// Small enough to stay in the last-level cache between the writer and the reader.
constexpr int64_t kSlotBytes = 4 << 20;
/// With less, the barriers cost more than the copies.
constexpr int64_t kLeastSharedBytes = 1 << 20;

}  // namespace

std::shared_ptr<SharedMemory> SharedMemory::open(const World& world, const std::vector<Parameter*>& parameters) {
  int64_t bytes = 0;
  for (const Parameter* parameter : parameters) bytes += parameter->value.numel() * parameter->value.element_size();
  if (world.size() == 1 || !world.groups().device.is_cpu() || bytes < kLeastSharedBytes) return nullptr;
  const int64_t size = 2 * kSlotBytes * world.size();
  std::random_device random;
  const std::string name = world.broadcast(concat("/hookline_", random(), '_', random()));
  int file = -1;
  const ScopeExit close_file([&] {
    if (file >= 0) close(file);
    shm_unlink(name.c_str());
  });
  if (world.rank() == 0) file = shm_open(name.c_str(), O_RDWR | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
  // Reserved now, since a full /dev/shm would later end the process with SIGBUS.
  if (world.any(world.rank() == 0 && (file < 0 || posix_fallocate(file, 0, size) != 0))) {
    log_info("/dev/shm has no room for ", size >> 20, " MB, so the ranks exchange their tensors through Gloo");
    return nullptr;
  }
  if (world.rank() != 0) file = shm_open(name.c_str(), O_RDWR, 0);  // A rank on another host finds none.
  if (world.any(file < 0)) return nullptr;
  return std::make_shared<SharedMemory>(world, map_shared(file, size).view({2, world.size(), -1}));
}

at::Tensor SharedMemory::next_slots(c10::ScalarType type) { return slots_[rounds_++ % 2].view(type); }

void SharedMemory::all_gather(const at::Tensor& output, const at::Tensor& input) {
  const int64_t length = kSlotBytes / output.element_size();
  for (int64_t begin = 0; begin < shard_length(output.numel(), world_.size()); begin += length) {
    const at::Tensor slots = next_slots(output.scalar_type());
    const at::Tensor own = input.slice(0, begin, begin + length);
    slots[world_.rank()].narrow(0, 0, own.numel()).copy_(own);
    world_.barrier();
    for (int rank = 0; rank < world_.size(); ++rank) {
      const at::Tensor piece = shard_of(output, rank, world_.size()).slice(0, begin, begin + length);
      if (!piece.is_set_to(own)) piece.copy_(slots[rank].narrow(0, 0, piece.numel()));
    }
  }
}

void SharedMemory::reduce_scatter(const at::Tensor& output, const at::Tensor& input) {
  const int ranks = world_.size();
  const int64_t length = kSlotBytes / input.element_size() / (ranks - 1);
  for (int64_t begin = 0; begin < shard_length(input.numel(), ranks); begin += length) {
    const at::Tensor slots = next_slots(input.scalar_type());
    const auto piece_for = [&](int rank) {
      return shard_of(input, rank % ranks, ranks).slice(0, begin, begin + length);
    };
    // A slot has its owner's pieces for the next rank, the one after it, and so on.
    for (int step = 1; step < ranks; ++step) {
      const at::Tensor piece = piece_for(world_.rank() + step);
      slots[world_.rank()].narrow(0, (step - 1) * length, piece.numel()).copy_(piece);
    }
    at::Tensor mean = output.slice(0, begin, begin + length);
    at::mul_out(mean, piece_for(world_.rank()),
                at::scalar_tensor(1.0 / ranks, at::kDouble));  // First, or the sum could overflow.
    world_.barrier();
    for (int step = 1; step < ranks; ++step)
      mean.add_(slots[(world_.rank() + ranks - step) % ranks].narrow(0, (step - 1) * length, mean.numel()),
                1.0 / ranks);
  }
}

void SharedMemory::all_reduce(const at::Tensor& tensor) {
  const at::Tensor own = shard_of(tensor, world_.rank(), world_.size());
  reduce_scatter(own, tensor);
  all_gather(tensor, own);
}

}  // namespace hookline
