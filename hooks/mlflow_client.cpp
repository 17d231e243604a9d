#include <hookline/hooks/mlflow_client.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <curl/curl.h>

#include <hookline/core/json.h>
#include <hookline/core/log.h>

namespace hookline {
namespace {

constexpr const char* kTokenTag = "hookline_run";
constexpr size_t kMostPending = 100'000;
/// The server's limits for one request.
constexpr size_t kMetricsInABatch = 900;
constexpr size_t kLongestKey = 250;
constexpr size_t kLongestReply = 1 << 20;
constexpr std::chrono::seconds kRetryAfter{2};
constexpr std::chrono::seconds kLastWait{5};

/// The server has understood a request and refuses it, so sending it again would not help.
struct Refusal : Error {
  using Error::Error;
};

int64_t now_in_ms() { return std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1); }

/// The server allows only some characters, and no key that it could take for a path.
std::string key_for(const std::string& name) {
  std::vector<std::string> parts = split(name.substr(0, kLongestKey), '/');
  for (std::string& part : parts) {
    std::ranges::replace_if(
        part,
        [](unsigned char c) { return std::isalnum(c) == 0 && !contains("_-. ", {reinterpret_cast<char*>(&c), 1}); },
        '_');
    if (part.empty() || part.starts_with('.')) part.insert(0, "_");
  }
  return join(parts, "/");
}

List pairs_of(const Dict& values) {
  List pairs;
  for (const auto& [name, value] : values) {
    pairs.emplace_back(
        Dict{{"key", key_for(name)}, {"value", value.is(Value::Kind::text) ? value.text() : to_json(value)}});
  }
  return pairs;
}

size_t keep_reply(char* bytes, size_t /*size*/, size_t count, void* reply) {
  return static_cast<std::string*>(reply)->append(bytes, count).size() <= kLongestReply ? count : 0;
}

int check_stop(void* stop, curl_off_t /*unused*/, curl_off_t /*unused*/, curl_off_t /*unused*/, curl_off_t /*unused*/) {
  return static_cast<const std::stop_token*>(stop)->stop_requested() ? 1 : 0;
}

void set_credentials(CURL* curl) {
  if (const char* user = std::getenv("MLFLOW_TRACKING_USERNAME")) {
    curl_easy_setopt(curl, CURLOPT_USERNAME, user);
    curl_easy_setopt(curl, CURLOPT_PASSWORD, std::getenv("MLFLOW_TRACKING_PASSWORD"));
  } else if (const char* token = std::getenv("MLFLOW_TRACKING_TOKEN")) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token);
  }
}

/// With a dict for `body` it posts that. With text it gets `method`, followed by that text in escaped form.
Value request(const std::string& server, const std::string& method, const Value& body, const std::stop_token& stop) {
  const std::unique_ptr<CURL, void (*)(CURL*)> owner(curl_easy_init(), curl_easy_cleanup);
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl_slist_append(nullptr, "Content-Type: application/json"), curl_slist_free_all);
  CURL* curl = owner.get();
  std::string url = concat(server, server.ends_with('/') ? "" : "/", "api/2.0/mlflow/", method);
  if (body.is(Value::Kind::text)) {
    url += std::unique_ptr<char, void (*)(void*)>(curl_easy_escape(curl, body.text().c_str(), 0), curl_free).get();
  } else {
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
    curl_easy_setopt(curl, CURLOPT_COPYPOSTFIELDS, to_json(body).c_str());
  }
  std::string reply;
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT, 30L);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_reply);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, check_stop);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &stop);
  set_credentials(curl);
  if (const CURLcode code = curl_easy_perform(curl); code != CURLE_OK) throw Error(curl_easy_strerror(code));
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  if (status == 200) return parse_json(reply);
  const std::string problem = concat("status ", status, ", ", in_quotes(reply));
  if (status == 400 || status == 404) throw Refusal(problem);
  throw Error(problem);
}

}  // namespace

MlflowClient::MlflowClient(MlflowRun run) : run_(std::move(run)) {
  curl_global_init(CURL_GLOBAL_DEFAULT);
  thread_ = std::jthread([this](const std::stop_token& stop) { work(stop); });
}

void MlflowClient::log(int64_t step, const Scalars& metrics) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, value] : metrics) {
    // The protocol spells what is not finite as text.
    const Value number = std::isfinite(value) ? Value(value) : Value(to_json(value));
    pending_.emplace_back(Dict{{"key", key_for(name)}, {"value", number}, {"timestamp", now_in_ms()}, {"step", step}});
    if (pending_.size() > kMostPending) pending_.pop_front();
  }
  changed_.notify_all();
}

void MlflowClient::finish(const std::string& status) {
  std::unique_lock lock(mutex_);
  final_status_ = status;
  changed_.notify_all();
  changed_.wait_for(lock, kLastWait, [&] { return has_ended_; });
  if (!pending_.empty())
    log_warning("MLflow has not taken the last ", pending_.size(), " values; the log files have them");
  thread_.request_stop();
}

void MlflowClient::open_run(const std::stop_token& stop) {
  const auto call = [&](const char* method, const Value& body) { return request(run_.server, method, body, stop); };
  Value experiment;
  try {
    experiment = call("experiments/get-by-name?experiment_name=", run_.experiment).at("experiment").at("experiment_id");
  } catch (const Refusal&) {
    experiment = call("experiments/create", Dict{{"name", run_.experiment}}).at("experiment_id");
  }
  const Dict search{{"experiment_ids", List{experiment}},
                    {"filter", concat("tags.", kTokenTag, " = '", run_.token, "'")}};
  if (const Value found = call("runs/search", search).get("runs"); !found.is_null() && !found.list().empty()) {
    id_ = found.list().front().at("info").at("run_id").text();
    call("runs/update", Dict{{"run_id", id_}, {"status", "RUNNING"}});
    return;
  }
  run_.tags.set(kTokenTag, std::to_string(run_.token));
  const Dict created{{"experiment_id", experiment},
                     {"run_name", run_.name},
                     {"start_time", now_in_ms()},
                     {"tags", pairs_of(run_.tags)}};
  id_ = call("runs/create", created).at("run").at("info").at("run_id").text();
  for (const Value& pair : pairs_of(run_.params)) call("runs/log-batch", Dict{{"run_id", id_}, {"params", List{pair}}});
}

bool MlflowClient::send_some(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait(lock, stop, [&] { return !pending_.empty() || !final_status_.empty(); })) return false;
  const auto count = static_cast<int64_t>(std::min(pending_.size(), kMetricsInABatch));
  const List metrics(pending_.begin(), pending_.begin() + count);
  const std::string status = final_status_;
  lock.unlock();
  try {
    if (count == 0)
      request(run_.server, "runs/update", Dict{{"run_id", id_}, {"status", status}, {"end_time", now_in_ms()}}, stop);
    if (count > 0) request(run_.server, "runs/log-batch", Dict{{"run_id", id_}, {"metrics", metrics}}, stop);
  } catch (const Refusal& refusal) {
    log_warning("MLflow has refused ", count, " values: ", refusal.what());
  }
  lock.lock();
  pending_.erase(pending_.begin(), pending_.begin() + count);
  return count > 0;
}

void MlflowClient::work(const std::stop_token& stop) {
  for (bool has_warned = false; !stop.stop_requested();) {
    try {
      if (id_.empty()) open_run(stop);
      if (!send_some(stop)) break;
      has_warned = false;
    } catch (const std::exception& error) {
      if (!std::exchange(has_warned, true) && !stop.stop_requested()) {
        log_warning("MLflow cannot be used (", error.what(), "); training goes on, and it will be tried again");
      }
      std::unique_lock lock(mutex_);
      if (!final_status_.empty()) break;
      changed_.wait_for(lock, stop, kRetryAfter, [&] { return !final_status_.empty(); });
    }
  }
  const std::scoped_lock lock(mutex_);
  has_ended_ = true;
  changed_.notify_all();
}

}  // namespace hookline
