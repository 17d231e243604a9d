#include <hookline/parallel/shards.h>

#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>

namespace hookline {
namespace {

void delete_shard(void* shard) { delete static_cast<at::Tensor*>(shard); }

c10::StorageImpl& storage_of(const at::Tensor& tensor) { return *tensor.storage().unsafeGetStorageImpl(); }

void drop_data(c10::StorageImpl& storage) { storage.set_data_ptr_noswap(c10::DataPtr(nullptr, storage.device())); }

/// Only by a swap can a storage that throws be made readable again, and older releases of LibTorch have none.
template <class Storage>
constexpr bool kCanSwap = requires(Storage& storage) { storage.swap_data_ptr(storage); };

template <class Storage>
void take_data(Storage& from, Storage& to) {
  if constexpr (kCanSwap<Storage>) {
    to.swap_data_ptr(from);
  } else {
    to.set_data_ptr_noswap(std::move(from.mutable_data_ptr()));
  }
}

}  // namespace

at::Tensor meta_tensor_for(const at::Tensor& shard, c10::IntArrayRef full_shape) {
  at::Tensor meta_tensor = at::empty(full_shape, shard.options().device(at::kMeta));
  storage_of(meta_tensor).set_data_ptr_noswap(c10::DataPtr(nullptr, new at::Tensor(shard), delete_shard, at::kMeta));
  return meta_tensor;
}

at::Tensor shard_behind(const at::Tensor& meta_tensor) {
  if (!meta_tensor.defined() || !meta_tensor.is_meta()) return {};
  const auto* shard = meta_tensor.storage().data_ptr().cast_context<at::Tensor>(delete_shard);
  return shard != nullptr ? *shard : at::Tensor();
}

std::string absence_of(const std::string& parameter) {
  return parameter +
         " is sharded, and was used outside its block; in a model, open the block's BlockScope around each use, and "
         "in a hook, call runner.strategy().gather_parameters() first, which in Python is runner.gather_parameters()";
}

at::Tensor storage_free_like(const at::Tensor& like, c10::ScalarType type, const std::string& message) {
  at::Tensor storage_free = at::empty_like(like, type);
  drop_data(storage_of(storage_free));
  storage_of(storage_free).release_data_and_set_meta_custom_data_ptr_error_msg_(message);
  return storage_free;
}

void free_memory(const at::Tensor& tensor, const std::string& message) {
  drop_data(storage_of(tensor));
  if (kCanSwap<c10::StorageImpl>) storage_of(tensor).release_data_and_set_meta_custom_data_ptr_error_msg_(message);
}

void refill_memory(const at::Tensor& tensor) {
  const at::Tensor fresh =
      at::empty({static_cast<int64_t>(tensor.storage().nbytes())}, tensor.options().dtype(at::kByte));
  take_data(storage_of(fresh), storage_of(tensor));
}

}  // namespace hookline
