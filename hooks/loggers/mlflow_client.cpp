#include <hookline/hooks/loggers/mlflow_client.h>

#include <algorithm>
#include <cmath>

#include <hookline/core/json.h>
#include <hookline/core/log.h>

namespace hookline {
namespace {

constexpr const char* kTokenTag = "hookline_run";
constexpr size_t kMostPending = 100'000;

// The server's limits.
constexpr size_t kMetricsInABatch = 1000;
constexpr size_t kPairsInABatch = 100;
constexpr size_t kLongestParam = 6000;
constexpr size_t kLongestTag = 8000;

/// How long the end of a run waits for a server that takes nothing. The second is for one that has never answered,
/// and for a run that a signal has told to go.
constexpr std::chrono::seconds kLastWait{60};
constexpr std::chrono::seconds kShortLastWait{5};
/// Until a server that has turned us away is asked again. Its proxy or its permissions may be mended in a long run.
constexpr std::chrono::minutes kWaitAfterRefusal{5};

int64_t now_in_ms() { return std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1); }

/// Whether the server objects to what the request carries, and not to its sender or its address.
bool refuses_content(const HttpError& error) {
  return !error.is_transient && error.status / 100 == 4 && error.status != 401 && error.status != 404;
}

std::string with_reply(const HttpError& error) {
  constexpr size_t kLongestShown = 400;
  std::string reply = first_characters(*error.body, kLongestShown);
  std::ranges::replace(reply, '\n', ' ');
  return concat(error.what(), reply.empty() ? "" : ": ", reply);
}

}  // namespace

MlflowClient::MlflowClient(MlflowRun run, MlflowSettings settings)
    : run_(std::move(run)), settings_(std::move(settings)) {
  Dict tags = settings_.context_tags;
  for (const auto& [name, value] : run_.tags) tags.set(name, value);
  if (!settings_.run_id.empty()) tags.set(kTokenTag, std::to_string(run_.token));
  queue_pairs("params", run_.params, kLongestParam);
  queue_pairs("tags", tags, kLongestTag);
  thread_ = std::jthread([this](std::stop_token stop) {
    stop_ = std::move(stop);
    work();
  });
}

void MlflowClient::queue_pairs(const std::string& kind, const Dict& values, size_t longest_value) {
  MlflowKeys keys;
  for (const std::string& name : values.keys()) {
    if (MlflowKeys::is_valid(name)) keys(name);  // Before a changed name can take its key.
  }
  for (const auto& [name, value] : values) {
    const std::string whole = value.is(Value::Kind::text) ? value.text() : to_json(value);
    const std::string text = first_characters(whole, longest_value);
    if (text != whole) {
      log_warning("MLflow takes ", longest_value, " characters for each of its ", kind, ", so ", in_quotes(name),
                  settings_.truncates_long_values ? " is truncated" : " is left out");
      if (!settings_.truncates_long_values) continue;
    }
    if (batches_.empty() || batches_.back().kind != kind || batches_.back().entries.size() == kPairsInABatch)
      batches_.push_back({kind, {}});
    batches_.back().entries.emplace_back(Dict{{"key", keys(name)}, {"value", text}});
  }
}

void MlflowClient::log(int64_t step, const Scalars& metrics) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, value] : metrics) {
    // The protocol spells what is not finite as text.
    const Value number = std::isfinite(value) ? Value(value) : Value(to_json(value));
    metrics_.emplace_back(
        Dict{{"key", metric_keys_(name)}, {"value", number}, {"timestamp", now_in_ms()}, {"step", step}});
  }
  for (; metrics_.size() > kMostPending; ++dropped_) metrics_.pop_front();
  changed_.notify_all();
}

MlflowClient::Clock::time_point MlflowClient::deadline() const {
  return last_progress_ + (has_answered_ && final_status_ != "KILLED" ? kLastWait : kShortLastWait);
}

void MlflowClient::finish(const std::string& status) {
  std::unique_lock lock(mutex_);
  if (!final_status_.empty()) return;
  final_status_ = status;
  last_progress_ = Clock::now();
  changed_.notify_all();
  while (!has_ended_ && Clock::now() < deadline()) changed_.wait_until(lock, deadline());
  lock.unlock();
  thread_.request_stop();
  thread_.join();

  size_t left = metrics_.size();
  for (const Batch& batch : batches_) left += batch.entries.size();
  if (dropped_ > 0)
    log_warning("MLflow was away for too long, and lacks ", dropped_, " values; the log files have them");
  if (!is_closed_)
    log_warning("MLflow has not taken the last ", left, " values and the status ", status, "; the log files have them");
}

void MlflowClient::work() {
  for (bool goes_on = true; goes_on && !stop_.stop_requested();) {
    try {
      if (id_.empty()) id_ = open_run();
      goes_on = send_some();
      failures_ = 0;
    } catch (const HttpError& error) {
      goes_on = await_retry(error);
    } catch (const std::exception& error) {
      goes_on = await_retry(HttpError(error.what()));
    }
  }
  const std::scoped_lock lock(mutex_);
  has_ended_ = true;
  changed_.notify_all();
}

bool MlflowClient::await_retry(const HttpError& error) {
  if (stop_.stop_requested()) return false;
  if (++failures_ == 1) {
    log_warning("MLflow cannot be used at ", shown_url(run_.server), " (", with_reply(error),
                "); training goes on, and ",
                error.is_transient ? "it will be tried again"
                                   : "its values are in the log files. Check tracking_uri and the MLFLOW_* variables");
  }
  const RetryPolicy& retries = settings_.retries;
  const bool is_retried = error.is_transient && failures_ <= retries.max_retries;
  const bool is_asked_to_wait = error.is_transient && retries.respects_retry_after && error.retry_after > Seconds(0);
  // Where MLflow's client would give up and throw, a run that is still training asks again at long intervals.
  const Seconds wait = is_retried || is_asked_to_wait ? retries.wait_after(failures_, error) : kWaitAfterRefusal;
  const auto next_try = Clock::now() + std::chrono::ceil<Clock::duration>(wait);

  std::unique_lock lock(mutex_);
  has_answered_ = has_answered_ || error.status != 0;
  if (final_status_.empty()) {
    if (!changed_.wait_until(lock, stop_, next_try, [&] { return !final_status_.empty(); })) return true;
    // The end of the run cuts a backoff short, and has retries of its own.
    failures_ = 1;
    if (!is_asked_to_wait) return true;
  } else if (!is_retried) {
    return false;
  }
  if (next_try > deadline()) return false;
  changed_.wait_until(lock, stop_, next_try, [] { return false; });
  return true;
}

Value MlflowClient::call(const std::string& method, const Value& body) {
  HttpRequest request = settings_.request;
  request.url = concat(run_.server, run_.server.ends_with('/') ? "" : "/", "api/2.0/mlflow/", method);
  if (!body.is_null()) request.body = to_json(body);
  request.progress = [&](int64_t /*done*/, int64_t /*total*/) { return !stop_.stop_requested(); };
  const std::string reply = send_http(request).body;
  if (!reply.empty() && !reply.starts_with('{')) throw Error("its reply is no JSON, but " + in_quotes(reply));
  const std::scoped_lock lock(mutex_);
  has_answered_ = true;
  // Opening a run starts again after a failure, so its requests could put the deadline off for ever.
  if (!id_.empty()) last_progress_ = Clock::now();
  return reply.empty() ? Value(Dict()) : parse_json(reply);
}

Value MlflowClient::find_experiment() {
  std::string name = run_.experiment.empty() ? settings_.experiment_name : run_.experiment;
  const std::string wanted_id = run_.experiment.empty() ? settings_.experiment_id : "";
  if (name.empty() && !wanted_id.empty()) return wanted_id;
  if (name.empty()) name = "Default";
  const auto find = [&] {
    Value id =
        call("experiments/get-by-name?experiment_name=" + url_encoded(name)).at("experiment").at("experiment_id");
    if (!wanted_id.empty() && id != Value(wanted_id))
      throw Error(
          concat("MLFLOW_EXPERIMENT_ID is ", wanted_id, ", but MLFLOW_EXPERIMENT_NAME has the id ", to_json(id)));
    return id;
  };
  try {
    return find();
  } catch (const HttpError& error) {
    if (error.status != 404) throw;
  }
  try {
    return call("experiments/create", Dict{{"name", name}}).at("experiment_id");
  } catch (const HttpError& error) {
    if (!contains(*error.body, "RESOURCE_ALREADY_EXISTS")) throw;
  }
  return find();  // Another job of the same sweep was quicker.
}

std::string MlflowClient::open_run() {
  Dict update{{"run_id", settings_.run_id}, {"status", "RUNNING"}};
  if (settings_.run_id.empty()) {
    const Value experiment = find_experiment();
    const Dict search{{"experiment_ids", List{experiment}},
                      {"filter", concat("tags.", kTokenTag, " = '", run_.token, "'")}};
    const Value found = call("runs/search", search).get("runs");
    if (found.is_null() || found.list().empty()) {
      // The user's tags come later, so that a refused one cannot cost the run.
      const Dict created{{"experiment_id", experiment},
                         {"run_name", run_.name},
                         {"start_time", now_in_ms()},
                         {"tags", List{Dict{{"key", kTokenTag}, {"value", std::to_string(run_.token)}}}}};
      return call("runs/create", created).at("run").at("info").at("run_id").text();
    }
    update.set("run_id", found.list().front().at("info").at("run_id"));
  } else if (!run_.name.empty()) {
    update.set("run_name", run_.name);
  }
  call("runs/update", update);
  return update.at("run_id").text();
}

bool MlflowClient::send_some() {
  if (batches_.empty()) {
    std::unique_lock lock(mutex_);
    if (!changed_.wait(lock, stop_, [&] { return !metrics_.empty() || !final_status_.empty(); })) return false;
    if (metrics_.empty()) {
      const Dict update{{"run_id", id_}, {"status", final_status_}, {"end_time", now_in_ms()}};
      lock.unlock();
      call("runs/update", update);
      is_closed_ = true;
      return false;
    }
    const auto end = metrics_.begin() + std::min(metrics_.size(), kMetricsInABatch);
    batches_.push_back({"metrics", List(metrics_.begin(), end)});
    metrics_.erase(metrics_.begin(), end);
  }
  send_first_batch();
  return true;
}

/// The server refuses a request as a whole. So the batch is sorted by key, and halved until the culprit is alone.
void MlflowClient::send_first_batch() {
  std::string refusal;
  try {
    call("runs/log-batch", Dict{{"run_id", id_}, {batches_.front().kind, batches_.front().entries}});
  } catch (const HttpError& error) {
    if (!refuses_content(error)) throw;
    refusal = with_reply(error);
  }
  Batch batch = std::move(batches_.front());
  batches_.pop_front();
  if (refusal.empty()) return;
  List& entries = batch.entries;
  const auto key_of = [](const Value& entry) { return entry.at("key").text(); };
  if (entries.size() > 1) {
    std::ranges::stable_sort(entries, {}, key_of);
    const auto middle = entries.begin() + std::ssize(entries) / 2;
    batches_.push_front({batch.kind, List(middle, entries.end())});
    batches_.push_front({batch.kind, List(entries.begin(), middle)});
  } else if (refused_.insert(batch.kind + key_of(entries.front())).second) {
    log_warning("MLflow has refused ", in_quotes(key_of(entries.front())), " among the ", batch.kind, " (", refusal,
                ')');
  }
}

}  // namespace hookline
