#include <hookline/parallel/watchdog.h>

#include <atomic>
#include <condition_variable>
#include <iostream>
#include <mutex>
#include <optional>
#include <sstream>
#include <unistd.h>

#include <hookline/core/log.h>
#include <hookline/parallel/groups.h>

namespace hookline {
namespace {

// Time is counted in ticks and not by the clock, so that a job that was suspended as a whole accuses nobody.
using Seconds = std::chrono::duration<double>;
constexpr Seconds kTick{0.25};
constexpr Seconds kRollCall{2};
/// For the collectives that every rank had queued before the failure. An abort would leave garbage in their results.
constexpr Seconds kTimeToDrain{10};

}  // namespace

struct Watchdog::Shared {
  template <class Change>
  void change(const Change& apply) {
    const std::scoped_lock lock(mutex);
    apply();
    changed.notify_all();
  }

  void conclude(const Failure& failure) {
    change([&] { first_failure = first_failure.value_or(failure); });
  }

  Failure store_is_lost() const {
    const std::string place = concat("the job's store at ", membership.host, ':', membership.port);
    if (membership.launcher_serves_store) return {.message = place + " is gone: its launcher or machine has died"};
    return {.rank = 0, .message = "rank 0 has died or is cut off: " + place + " does not answer"};
  }

  Membership membership;
  WorldOptions options;
  std::atomic<uint64_t> collectives = 0;
  std::atomic<int> ticks_without_store = 0;

  std::mutex mutex;
  std::condition_variable_any changed;
  const Groups* groups = nullptr;
  std::optional<Failure> reported;
  std::optional<Failure> first_failure;
  bool is_saving = false;
  bool is_leaving = false;
  bool has_left = false;
};

class Watchdog::Talker {
 public:
  Talker(StorePtr store, std::shared_ptr<Shared> shared)
      : store_(std::move(store)), shared_(std::move(shared)), own_(shared_->membership) {}

  void run() {
    try {
      watch();
      leave();
    } catch (const std::exception&) {
      shared_->conclude(shared_->store_is_lost());
    }
    store_.reset();
    shared_->change([&] { shared_->has_left = true; });
  }

 private:
  /// What a rank publishes at every tick.
  struct Beat {
    int64_t ticks = 0;
    uint64_t collectives = 0;
    bool has_left = false;
  };

  void watch() {
    while (true) {
      publish(/*has_left=*/false);
      std::unique_lock lock(shared_->mutex);
      shared_->changed.wait_for(lock, kTick, [&] { return shared_->reported || shared_->is_leaving; });
      if (shared_->is_leaving) return;
      const std::optional<Failure> reported = shared_->reported;
      lock.unlock();
      if (!has_failure()) {
        const std::optional<Failure> found = reported ? call_the_roll().value_or(*reported) : check_next_rank();
        if (!found) continue;
        store_->compareSet("failure", "",
                           concat(found->rank, ' ', found->is_config_error, ' ', found->is_lost, ' ', found->message));
      }
      return shared_->conclude(read_failure());
    }
  }

  void leave() {
    publish(/*has_left=*/true);
    store_->add("left", 1);
    if (own_.rank != 0 || own_.launcher_serves_store) return;
    constexpr std::chrono::milliseconds kPoll{10};
    for (Seconds waited{}; store_->add("left", 0) < own_.size; waited += kPoll) {
      if (waited > (has_failure() ? kRollCall : shared_->options.timeout)) return;
      shared_->ticks_without_store = 0;
      std::this_thread::sleep_for(kPoll);
    }
  }

  void publish(bool has_left) {
    store_->set(concat("beat/", own_.rank), concat(++ticks_, ' ', shared_->collectives.load(), ' ', has_left));
    shared_->ticks_without_store = 0;
  }

  Beat read_beat(int rank) {
    Beat beat;
    const std::string key = concat("beat/", rank);
    if (store_->check({key}))
      std::istringstream(store_->get_to_str(key)) >> beat.ticks >> beat.collectives >> beat.has_left;
    shared_->ticks_without_store = 0;
    return beat;
  }

  bool has_failure() { return store_->check({"failure"}); }

  Failure read_failure() {
    Failure failure;
    std::istringstream text(store_->get_to_str("failure"));
    (text >> failure.rank >> failure.is_config_error >> failure.is_lost).ignore();
    failure.message.assign(std::istreambuf_iterator<char>(text), {});
    return failure;
  }

  /// An error may be no more than a connection that another rank's death has closed.
  std::optional<Failure> call_the_roll() {
    std::vector<std::pair<int, int64_t>> silent;
    for (int rank = 0; rank < own_.size; ++rank) {
      const Beat beat = read_beat(rank);
      if (beat.has_left) return Failure{rank, false, concat("rank ", rank, " has ended before the others")};
      if (rank != own_.rank) silent.emplace_back(rank, beat.ticks);
    }
    for (Seconds waited{}; !silent.empty() && waited < kRollCall && !has_failure(); waited += kTick) {
      std::this_thread::sleep_for(kTick);
      publish(/*has_left=*/false);
      std::erase_if(silent, [&](const auto& last) { return read_beat(last.first).ticks != last.second; });
    }
    if (silent.empty()) return std::nullopt;
    const int rank = silent.front().first;
    return Failure{rank, false,
                   concat("rank ", rank, " has died: it was killed, has crashed, or has lost its machine")};
  }

  std::optional<Failure> check_next_rank() {
    const int next = (own_.rank + 1) % own_.size;
    const Beat beat = read_beat(next);
    const bool is_behind = beat.collectives == last_.collectives && beat.collectives < shared_->collectives;
    silent_for_ = beat.ticks == last_.ticks && !beat.has_left ? silent_for_ + kTick : Seconds{};
    behind_for_ = is_behind ? behind_for_ + kTick : Seconds{};
    last_ = beat;
    if (silent_for_ >= shared_->options.heartbeat_timeout) {
      return Failure{next, false,
                     concat("rank ", next, " has died, is frozen or is cut off: it has given no sign of life for ",
                            shared_->options.heartbeat_timeout.count(), " s (dist_params.heartbeat_timeout)")};
    }
    if (behind_for_ < shared_->options.timeout) return std::nullopt;
    // The next rank may itself be waiting for one that is further behind.
    std::pair<uint64_t, int> slowest{beat.collectives, next};
    for (int rank = 0; rank < own_.size; ++rank) slowest = std::min(slowest, {read_beat(rank).collectives, rank});
    return Failure{slowest.second, false,
                   concat("rank ", slowest.second, " has stalled: the others have waited for it for ",
                          shared_->options.timeout.count(), " s (dist_params.timeout)")};
  }

  StorePtr store_;
  std::shared_ptr<Shared> shared_;
  Membership own_;
  int64_t ticks_ = 0;
  /// Of the next rank.
  Beat last_;
  Seconds silent_for_{};
  Seconds behind_for_{};
};

Watchdog::Watchdog(StorePtr store, const Membership& membership, const WorldOptions& options)
    : shared_(std::make_shared<Shared>()) {
  shared_->membership = membership;
  shared_->options = options;
  shared_->options.heartbeat_timeout = std::min(options.heartbeat_timeout, options.timeout);
  talker_ = std::thread([talker = Talker(std::move(store), shared_)]() mutable { talker.run(); });
  supervisor_ = std::jthread([this](const std::stop_token& stop) { supervise(stop); });
}

Watchdog::~Watchdog() {
  shared_->change([&] { shared_->is_leaving = true; });
  std::unique_lock lock(shared_->mutex);
  while (!shared_->has_left && shared_->ticks_without_store.load() * kTick < kRollCall)
    shared_->changed.wait_for(lock, kTick);
  shared_->has_left ? talker_.join() : talker_.detach();
}

void Watchdog::watch(const Groups* groups) {
  shared_->change([&] { shared_->groups = groups; });
}

void Watchdog::wait_for_save() {
  shared_->change([&] { shared_->is_saving = true; });
}

Failure Watchdog::report(const Failure& own) {
  shared_->change([&] { shared_->reported = own; });
  std::unique_lock lock(shared_->mutex);
  shared_->changed.wait(lock, [&] { return shared_->first_failure.has_value(); });
  return shared_->first_failure.value_or(own);
}

void Watchdog::supervise(const std::stop_token& stop) const {
  Shared& shared = *shared_;
  Seconds since_failure{};
  std::unique_lock lock(shared.mutex);
  while (!shared.changed.wait_for(lock, stop, kTick, [&] { return stop.stop_requested(); })) {
    if (shared.groups != nullptr) shared.collectives = shared.groups->started();
    if (++shared.ticks_without_store * kTick > shared.options.heartbeat_timeout && !shared.first_failure) {
      shared.first_failure = shared.store_is_lost();
      shared.changed.notify_all();
    }
    if (!shared.first_failure || shared.is_leaving) continue;
    if (since_failure == Seconds{} && shared.groups != nullptr) {
      shared.groups->disconnect(*shared.groups->gloo);
      // Training may be waiting for a checkpoint that the lost rank will never send.
      if (shared.first_failure->is_lost) shared.groups->disconnect(*shared.groups->side);
    }
    if (since_failure >= kTimeToDrain && shared.groups != nullptr) shared.groups->abort_nccl();
    // A rank that has stalled may serve the store, so the others get time to read the cause.
    const bool has_stalled = shared.first_failure->rank == shared.membership.rank && !shared.reported;
    const Seconds grace = has_stalled ? kRollCall : kTimeToMeet;
    since_failure += kTick;
    if (since_failure <= (shared.is_saving ? grace + shared.options.timeout : grace)) continue;
    log_to_files(LogLevel::error, shared.first_failure->message);
    std::cerr << concat("error: ", printable(shared.first_failure->message), '\n');
    _exit(shared.first_failure->is_config_error ? 2 : 1);
  }
}

}  // namespace hookline
