#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include <hookline/core/value.h>

namespace hookline {

struct MlflowRun {
  std::string server;
  std::string experiment;
  std::string name;
  /// Ours, and a tag of the run there. A checkpoint may be written before the server has given its own id.
  uint64_t token = 0;
  Dict tags;
  Dict params;
};

/// Talks to an MLflow server from a thread of its own. While the server is away it keeps the newest metrics, and tries
/// again. Nothing here throws, or waits for longer than `finish` says. Not part of the public API.
class MlflowClient {
 public:
  explicit MlflowClient(MlflowRun run);

  void log(int64_t step, const Scalars& metrics);
  /// Sends what is left and the run's status, for a few seconds at most.
  void finish(const std::string& status);

 private:
  void work(const std::stop_token& stop);
  void open_run(const std::stop_token& stop);
  /// Returns false once the run is closed.
  bool send_some(const std::stop_token& stop);

  MlflowRun run_;
  /// "" until the server has answered.
  std::string id_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Value> pending_;
  std::string final_status_;
  bool has_ended_ = false;
  std::jthread thread_;
};

}  // namespace hookline
