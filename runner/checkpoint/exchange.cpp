#include <hookline/runner/checkpoint/exchange.h>

#include <unordered_map>

#include <hookline/formats/torch_pickle.h>
#include <hookline/parallel/bytes.h>
#include <hookline/parallel/shards.h>
#include <hookline/parallel/side_channel.h>

namespace hookline {
namespace {

// Rank 0 asks for a tensor by its number: first come the shards, then the tensors in what differs on that rank.
constexpr int64_t kNoMore = -1;

std::string digest_of(const Value& value) {
  const EncodedPickle pickle = encode_torch_pickle(value);
  const std::hash<std::string_view> hash;
  size_t digest = hash(pickle.bytes);
  for (const at::Tensor& tensor : pickle.storages) {
    if (tensor.is_meta()) continue;
    digest = c10::hash_combine(digest, hash({static_cast<const char*>(tensor.const_data_ptr()), tensor.nbytes()}));
  }
  return std::to_string(digest);
}

/// Of the shapes of the sharded tensors, and of each local field.
Dict digests_of(const Snapshot& snapshot) {
  Dict fields;
  for (const auto& [id, state] : snapshot.local) {
    Dict of_state;
    for (const auto& [name, field] : state.dict()) of_state.set(name, digest_of(field));
    fields.set(id, of_state);
  }
  return {{"shards", digest_of(List(snapshot.meta_tensors.begin(), snapshot.meta_tensors.end()))}, {"fields", fields}};
}

Dict what_differs(const Snapshot& snapshot, const Value& of_rank_0) {
  const Dict own = digests_of(snapshot);
  if (own.at("shards") != of_rank_0.at("shards")) {
    throw Error("the ranks save different sharded tensors; a hook must call for_saving alike on every rank");
  }
  const auto own_shard = [](const at::Tensor& tensor) { return tensor.is_meta() ? shard_behind(tensor) : tensor; };
  Dict different;
  for (const auto& [id, state] : snapshot.local) {
    Dict fields;
    for (const auto& [name, field] : state.dict()) {
      if (own.at("fields").at(id).at(name) == of_rank_0.at("fields").get(id).get(name)) continue;
      fields.set(name, map_tensors(field, own_shard));
    }
    if (!fields.empty()) different.set(id, fields);
  }
  return different;
}

void serve(const Snapshot& snapshot, const SideChannel& channel) {
  const EncodedPickle different = encode_torch_pickle(what_differs(snapshot, unpickle(channel.receive_text(0))));
  channel.send(0, different.bytes);
  const int64_t shards = std::ssize(snapshot.meta_tensors);
  for (int64_t number = channel.receive_number(0); number != kNoMore; number = channel.receive_number(0)) {
    channel.send(
        0, number < shards ? shard_behind(snapshot.meta_tensors.at(number)) : different.storages.at(number - shards));
  }
}

class Collector {
 public:
  Collector(const Snapshot& snapshot, const World& world) : snapshot_(snapshot), ranks_(world.size()), channel_(world) {
    for (const at::Tensor& meta_tensor : snapshot.meta_tensors) {
      sources_.emplace(meta_tensor.storage().unsafeGetStorageImpl(), Source{kAllRanks, std::ssize(sources_)});
    }
  }

  Dict complete_contents() {
    const std::string digests = encode_torch_pickle(digests_of(snapshot_)).bytes;
    for (int rank = 1; rank < ranks_; ++rank) channel_.send(rank, digests);
    Dict parts;
    for (int rank = 1; rank < ranks_; ++rank) {
      const Value part = unpickle(channel_.receive_text(rank), [&](const StorageRef& ref) {
        at::Tensor absent = at::empty({static_cast<int64_t>(ref.bytes)}, at::device(at::kMeta).dtype(at::kByte));
        const int64_t number = std::ssize(snapshot_.meta_tensors) + std::stoll(ref.key);
        sources_.insert_or_assign(absent.storage().unsafeGetStorageImpl(), Source{rank, number});
        return absent;
      });
      if (!part.dict().empty()) parts.set(std::to_string(rank), part);
    }
    Dict contents = snapshot_.contents.dict();
    Dict own = contents.at("hookline").dict();
    if (!parts.empty()) own.set("ranks", parts);
    contents.set("hookline", own);
    return contents;
  }

  at::Tensor fetch(const at::Tensor& absent) const {
    const auto [rank, number] = sources_.at(absent.storage().unsafeGetStorageImpl());
    at::Tensor full = at::empty(absent.sizes(), absent.scalar_type());
    if (rank != kAllRanks) {
      channel_.send(rank, number);
      channel_.receive(rank, full);
      return full;
    }
    for (int from = 1; from < ranks_; ++from) channel_.send(from, number);
    shard_of(full, 0, ranks_).copy_(shard_behind(absent));
    for (int from = 1; from < ranks_; ++from) channel_.receive(from, shard_of(full, from, ranks_));
    return full;
  }

  void dismiss_ranks() const {
    for (int rank = 1; rank < ranks_; ++rank) channel_.send(rank, kNoMore);
  }

 private:
  static constexpr int kAllRanks = -1;

  struct Source {
    int rank;
    int64_t number;
  };

  const Snapshot& snapshot_;
  int ranks_;
  SideChannel channel_;
  std::unordered_map<const void*, Source> sources_;
};

}  // namespace

void exchange_snapshots(const Snapshot& snapshot, const World& world,
                        const std::function<void(const Dict&, const Fetch&)>& write) {
  if (world.rank() != 0) return serve(snapshot, SideChannel(world));
  Collector collector(snapshot, world);
  const Dict contents = collector.complete_contents();
  try {
    write(contents, [&](const at::Tensor& absent) { return collector.fetch(absent); });
  } catch (const Error&) {
    collector.dismiss_ranks();
    throw;
  }
  collector.dismiss_ranks();
}

}  // namespace hookline
