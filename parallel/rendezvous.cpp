#include <hookline/parallel/rendezvous.h>

#include <cstdlib>
#include <numeric>
#include <random>
#include <thread>

#include <c10/util/Logging.h>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include <hookline/core/error.h>
#include <hookline/core/text.h>

namespace hookline {
namespace {

using Clock = std::chrono::steady_clock;
constexpr std::chrono::milliseconds kPollInterval{10};

/// c10d logs a C++ stack trace for each lost connection, and then throws, which we report ourselves.
void quieten_c10d() {
  constexpr int kFatalOnly = 3;
  if (std::getenv("TORCH_CPP_LOG_LEVEL") == nullptr) FLAGS_caffe2_log_level = kFatalOnly;
}

StorePtr open_store(const Membership& membership, std::chrono::milliseconds timeout) {
  quieten_c10d();
  c10d::TCPStoreOptions options{.port = static_cast<uint16_t>(membership.port),
                                .isServer = membership.rank == 0 && !membership.launcher_serves_store,
                                .waitWorkers = false,
                                .timeout = timeout};
  if (options.isServer && stays_on_loopback(membership)) {
    options.masterListenFd = listen_on_loopback(membership.port).descriptor;
  }
  const bool is_ours_on_loopback = !membership.launcher_serves_store && stays_on_loopback(membership);
  try {
    return c10::make_intrusive<c10d::TCPStore>(is_ours_on_loopback ? "127.0.0.1" : membership.host, options);
  } catch (...) {
    rethrow_with_context(concat("rank ", membership.rank, options.isServer ? " cannot serve" : " cannot reach",
                                " the job's store at ", membership.host, ':', membership.port,
                                "; check MASTER_ADDR and MASTER_PORT, and that rank 0 has started"));
  }
}

std::string random_word() {
  std::random_device source;
  return concat(std::hex, source(), source());
}

/// Answers each rank's greeting with the generation. A greeting from an earlier start gets an answer that nobody reads.
void welcome_ranks(c10d::Store& store, int size, const std::string& generation, Clock::time_point deadline) {
  std::vector<int> absent(size - 1);
  std::iota(absent.begin(), absent.end(), 1);
  const auto has_joined = [&](int rank) {
    const std::string hello = concat("hello/", rank);
    if (store.check({hello})) store.set("welcome/" + store.get_to_str(hello), concat(size, ' ', generation));
    return store.check({concat(generation, "/joined/", rank)});
  };
  for (std::erase_if(absent, has_joined); !absent.empty(); std::erase_if(absent, has_joined)) {
    if (Clock::now() > deadline) {
      std::vector<std::string> names;
      names.reserve(absent.size());
      for (const int rank : absent) names.push_back(concat("rank ", rank));
      throw Error(join(names, ", ", 8) + " did not join in time; see its log, or raise dist_params.timeout");
    }
    std::this_thread::sleep_for(kPollInterval);
  }
  store.set(generation + "/complete", "");
}

std::string await_welcome(c10d::Store& store, const Membership& membership) {
  const std::string word = random_word();
  try {
    store.set(concat("hello/", membership.rank), word);
    const std::vector<std::string> welcome = split(store.get_to_str("welcome/" + word), ' ');
    if (welcome.at(0) != std::to_string(membership.size)) {
      throw ConfigError(concat("rank 0 expects ", welcome[0], " ranks and this one ", membership.size,
                               "; give all the same WORLD_SIZE"));
    }
    store.set(concat(welcome.at(1), "/joined/", membership.rank), "");
    store.wait({welcome[1] + "/complete"});
    return welcome[1];
  } catch (...) {
    rethrow_with_context(concat("rank ", membership.rank, " could not join the job; see rank 0's log"));
  }
}

}  // namespace

StorePtr serve_store(const Listener& listener) {
  quieten_c10d();
  return c10::make_intrusive<c10d::TCPStore>("127.0.0.1",
                                             c10d::TCPStoreOptions{.port = static_cast<uint16_t>(listener.port),
                                                                   .isServer = true,
                                                                   .waitWorkers = false,
                                                                   .masterListenFd = listener.descriptor});
}

// torchrun keeps one store across restarts, and its count of restarts differs between machines, so the ranks agree on
// a fresh prefix themselves.
StorePtr rendezvous(const Membership& membership, std::chrono::duration<double> timeout) {
  const auto patience = std::chrono::ceil<std::chrono::milliseconds>(timeout);
  const Clock::time_point deadline = Clock::now() + patience;
  const StorePtr store = c10::make_intrusive<c10d::PrefixStore>("hookline", open_store(membership, patience));
  const std::string generation = membership.rank == 0 ? random_word() : await_welcome(*store, membership);
  if (membership.rank == 0) welcome_ranks(*store, membership.size, generation, deadline);
  return c10::make_intrusive<c10d::PrefixStore>(generation, store);
}

}  // namespace hookline
