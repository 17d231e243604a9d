#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include <hookline/hooks/loggers/mlflow_keys.h>
#include <hookline/hooks/loggers/mlflow_settings.h>

namespace hookline {

struct MlflowRun {
  std::string server;
  /// "" leaves it to the environment.
  std::string experiment;
  /// "" keeps the name of the run that MLFLOW_RUN_ID names.
  std::string name;
  /// Ours, and a tag of the run there. A checkpoint may be written before the server has given its own id.
  uint64_t token = 0;
  Dict tags;
  Dict params;
};

/// Talks to an MLflow server from a thread of its own. While the server is away it keeps the newest metrics, and tries
/// again. Nothing here throws, and only `finish` waits. Not part of the public API.
class MlflowClient {
 public:
  MlflowClient(MlflowRun run, MlflowSettings settings);

  void log(int64_t step, const Scalars& metrics);
  /// Sends what is left, and then the run's status. It gives up when the server takes nothing for a while.
  void finish(const std::string& status);

 private:
  using Clock = std::chrono::steady_clock;

  /// What one request carries. `kind` is "params", "tags" or "metrics".
  struct Batch {
    std::string kind;
    List entries;
  };

  void queue_pairs(const std::string& kind, const Dict& values, size_t longest_value);
  /// The caller holds the mutex.
  Clock::time_point deadline() const;

  // On the thread.
  void work();
  /// Returns false if it is time to give up.
  bool await_retry(const HttpError& error);
  Value call(const std::string& method, const Value& body = {});
  Value find_experiment();
  std::string open_run();
  /// Returns false once the run is closed.
  bool send_some();
  void send_first_batch();

  MlflowRun run_;
  MlflowSettings settings_;
  MlflowKeys metric_keys_;

  // Only the thread uses these while it runs.
  std::stop_token stop_;
  /// "" until the server has answered.
  std::string id_;
  /// These go first, and are never dropped for newer ones.
  std::deque<Batch> batches_;
  std::set<std::string> refused_;
  /// In a row.
  int failures_ = 0;
  bool is_closed_ = false;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Value> metrics_;
  int64_t dropped_ = 0;
  std::string final_status_;
  /// The later of the run's end and the last request that succeeded.
  Clock::time_point last_progress_;
  bool has_answered_ = false;
  bool has_ended_ = false;
  std::jthread thread_;
};

}  // namespace hookline
