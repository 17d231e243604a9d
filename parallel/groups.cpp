#include <hookline/parallel/groups.h>

#include <cstdlib>
#include <thread>

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#ifdef USE_C10D_NCCL
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>
#endif

#include <hookline/core/cuda_build.h>
#include <hookline/core/device.h>
#include <hookline/core/error.h>
#include <hookline/core/log.h>
#include <hookline/core/scope_exit.h>
#include <hookline/core/text.h>
#include <hookline/parallel/bytes.h>
#include <hookline/parallel/network.h>

namespace hookline {
namespace {

using c10d::ProcessGroupGloo;
using BackendType = c10d::ProcessGroup::BackendType;

/// The back ends' own time-outs come after the watchdog's, which can name the rank.
std::chrono::milliseconds backend_timeout(const WorldOptions& options) {
  return std::chrono::ceil<std::chrono::milliseconds>(options.timeout + std::chrono::seconds(10));
}

std::vector<std::shared_ptr<gloo::transport::Device>> gloo_devices(const Membership& membership) {
  std::vector<std::shared_ptr<gloo::transport::Device>> devices;
  if (const char* names = std::getenv("GLOO_SOCKET_IFNAME"); names != nullptr && *names != '\0') {
    for (const std::string& name : split(names, ','))
      devices.push_back(ProcessGroupGloo::createDeviceForInterface(name));
    return devices;
  }
  // The address that reaches the store reaches the other ranks too, which the machine's own name often does not.
  const std::string address = local_address_towards(membership.host);
  const bool is_usable = !address.empty() && (!is_loopback(address) || stays_on_loopback(membership));
  return {is_usable ? ProcessGroupGloo::createDeviceForHostname(address) : ProcessGroupGloo::createDefaultDevice()};
}

c10::intrusive_ptr<c10d::Backend> make_gloo(const char* name, const c10::intrusive_ptr<c10d::Store>& store,
                                            const Membership& membership, const WorldOptions& options) {
  const auto settings = ProcessGroupGloo::Options::create(backend_timeout(options));
  settings->devices = gloo_devices(membership);
  return c10::make_intrusive<ProcessGroupGloo>(c10::make_intrusive<c10d::PrefixStore>(name, store), membership.rank,
                                               membership.size, settings);
}

#ifdef USE_C10D_NCCL
void require_own_gpus(const Groups& groups) {
  const at::Tensor uuids = groups.gather_rows(bytes_of(gpu_uuid(groups.device.index())));
  std::unordered_map<std::string, int64_t> owners;
  for (int64_t rank = 0; rank < uuids.size(0); ++rank) {
    const auto [owner, is_new] = owners.emplace(text_of(uuids[rank]), rank);
    if (is_new) continue;
    throw ConfigError(concat("ranks ", owner->second, " and ", rank,
                             " have the same GPU, which NCCL refuses; start no more ranks than there are GPUs, with "
                             "no index in device, or set dist_params.backend to gloo"));
  }
}

/// By default, ProcessGroupNCCL's threads abort the process on an error or a time-out, before the run is saved. Our own
/// watchdog ends it afterwards.
void keep_nccl_from_aborting_the_process() {
  setenv("TORCH_NCCL_ASYNC_ERROR_HANDLING", "2", /*overwrite=*/1);  // CleanUpOnly. torchrun sets 1.
  setenv("TORCH_NCCL_ENABLE_MONITORING", "0", /*overwrite=*/0);
  setenv("TORCH_NCCL_RETHROW_CUDA_ERRORS", "0", /*overwrite=*/0);
}
#endif

}  // namespace

Groups::Groups(const c10::intrusive_ptr<c10d::Store>& store, const Membership& membership, const WorldOptions& options)
    : device(resolve_device(options.device, membership.local_rank)),
      gloo(make_gloo("gloo", store, membership, options)),
      both(c10::make_intrusive<c10d::ProcessGroup>(store, membership.rank, membership.size)),
      side(make_gloo("side", store, membership, options)),
      interfaces(static_cast<int>(static_cast<ProcessGroupGloo&>(*gloo).getOptions()->devices.size())) {
#ifdef USE_C10D_NCCL
  if (device.is_cuda() && options.uses_nccl) {
    require_own_gpus(*this);
    keep_nccl_from_aborting_the_process();
    if (stays_on_loopback(membership)) setenv("NCCL_SOCKET_IFNAME", "lo", /*overwrite=*/0);
    const auto settings = c10d::ProcessGroupNCCL::Options::create();
    settings->timeout = backend_timeout(options);
    nccl = c10::make_intrusive<c10d::ProcessGroupNCCL>(c10::make_intrusive<c10d::PrefixStore>("nccl", store),
                                                       membership.rank, membership.size, settings);
  }
#endif
  both->setDefaultBackend(nccl ? BackendType::NCCL : BackendType::GLOO);
  both->setBackend(at::kCPU, BackendType::GLOO, gloo);
  if (device.is_cuda()) both->setBackend(at::kCUDA, nccl ? BackendType::NCCL : BackendType::GLOO, nccl ? nccl : gloo);
}

Groups::~Groups() {
  // A shutdown waits for collectives in flight, which never end once a rank has gone.
  if (nccl && !has_aborted_nccl) has_failed ? nccl->abort() : nccl->shutdown();
}

void Groups::abort_nccl() const {
  if (!nccl || has_aborted_nccl.exchange(true)) return;
  // An abort can hang too, and the caller must still be able to end the process.
  std::thread([group = nccl] {
    try {
      group->abort();
    } catch (const std::exception& error) {
      log_warning("Could not abort NCCL: ", error.what());
    }
  }).detach();
}

c10d::Backend& Groups::backend_for(const at::Tensor& tensor) const {
  if (has_failed) throw Error("the job has failed, so its ranks exchange nothing more");
  if (before_collective) before_collective();
  return tensor.is_cuda() && nccl ? *nccl : *gloo;
}

void Groups::receive_on_side(const at::Tensor& into, int from) const {
  std::vector<at::Tensor> message{into};
  std::unique_lock lock(receiving_mutex_);
  const c10::intrusive_ptr<c10d::Work> work = receiving_ = side->recv(message, from, /*tag=*/0);
  lock.unlock();
  const ScopeExit forget([&] {
    lock.lock();
    receiving_.reset();
  });
  if (!work->wait()) throw Error(concat("the connection to rank ", from, " was lost in the middle of a tensor"));
}

// c10d has no call for this, but Gloo closes all of a context's connections when a receive times out.
void Groups::disconnect(c10d::Backend& group) const {
  constexpr int kUnusedTag = 1 << 20;
  std::vector<at::Tensor> nothing{at::empty({1}, at::kByte)};
  for (int tag = kUnusedTag; tag < kUnusedTag + interfaces; ++tag) {
    for (int peer = 0; peer < group.getSize(); ++peer) {
      try {
        if (peer != group.getRank()) group.recv(nothing, peer, tag)->wait(std::chrono::milliseconds(1));
      } catch (const std::exception&) {
        continue;  // That connection may have been closed already, and the others not.
      }
    }
  }
  // A closed connection wakes every receive but the one whose first bytes have arrived.
  const std::scoped_lock lock(receiving_mutex_);
  if (&group == side.get() && receiving_) receiving_->abort();
}

uint64_t Groups::started() const {
  return gloo->getSequenceNumberForGroup() + (nccl ? nccl->getSequenceNumberForGroup() : 0);
}

at::Tensor Groups::gather_rows(const at::Tensor& flat) const {
  at::Tensor own = flat.contiguous();
  at::Tensor all = at::empty({gloo->getSize() * flat.numel()}, flat.options());
  if (flat.numel() > 0) backend_for(flat)._allgather_base(all, own)->wait();
  return all.view({gloo->getSize(), flat.numel()});
}

}  // namespace hookline
