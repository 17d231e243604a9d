#include <hookline/formats/http.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <curl/curl.h>
#include <random>
#include <unistd.h>

#include <hookline/core/environment.h>
#include <hookline/core/text.h>

namespace hookline {
namespace {

constexpr size_t kLongestBody = 16 << 20;
constexpr Seconds kLongestBackoff{120};
constexpr Seconds kLongestRetryAfter = std::chrono::hours(6);
constexpr std::array kTransientStatuses{408L, 429L, 500L, 502L, 503L, 504L};
/// Faults of the settings, and not of the network.
constexpr std::array kLastingFaults{
    CURLE_PEER_FAILED_VERIFICATION, CURLE_SSL_CACERT_BADFILE, CURLE_SSL_CERTPROBLEM, CURLE_URL_MALFORMAT,
    CURLE_UNSUPPORTED_PROTOCOL,     CURLE_TOO_MANY_REDIRECTS, CURLE_WRITE_ERROR};

using CurlText = std::unique_ptr<char, void (*)(void*)>;

struct Exchange {
  long status() const {
    long code = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
    return code;
  }
  bool is_success() const { return status() / 100 == 2; }

  CURL* curl;
  const HttpRequest& request;
  std::string body = {};
};

size_t receive_body(char* bytes, size_t /*size*/, size_t count, void* state) {
  auto& exchange = *static_cast<Exchange*>(state);
  if (!exchange.request.receive || !exchange.is_success())
    return exchange.body.append(bytes, count).size() <= kLongestBody ? count : 0;
  exchange.request.receive({bytes, count});
  return count;
}

int report_progress(void* state, curl_off_t total, curl_off_t done, curl_off_t /*unused*/, curl_off_t /*unused*/) {
  const auto& exchange = *static_cast<const Exchange*>(state);
  return !exchange.request.progress || exchange.request.progress(done, exchange.is_success() ? total : 0) ? 0 : 1;
}

void set_credentials(CURL* curl, const HttpRequest& request) {
  if (!request.user.empty()) {
    curl_easy_setopt(curl, CURLOPT_USERNAME, request.user.c_str());
    curl_easy_setopt(curl, CURLOPT_PASSWORD, request.password.c_str());
  } else if (!request.token.empty()) {
    std::string token = request.token;  // One that was read from a file ends in a line break.
    std::erase_if(token, [](unsigned char c) { return std::isspace(c) != 0; });
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token.c_str());
  } else if (!request.netrc_file.empty()) {
    curl_easy_setopt(curl, CURLOPT_NETRC, static_cast<long>(CURL_NETRC_OPTIONAL));
    curl_easy_setopt(curl, CURLOPT_NETRC_FILE, request.netrc_file.c_str());
  }
}

void set_certificates(CURL* curl, const HttpRequest& request) {
  const std::string bundle =
      request.ca_bundle.empty() ? first_variable({"CURL_CA_BUNDLE", "SSL_CERT_FILE"}) : request.ca_bundle;
  if (std::error_code ignored; std::filesystem::is_directory(bundle, ignored)) {
    curl_easy_setopt(curl, CURLOPT_CAPATH, bundle.c_str());
  } else if (!bundle.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, bundle.c_str());
  } else if (const char* own = curl_version_info(CURLVERSION_NOW)->cainfo; own != nullptr && access(own, R_OK) != 0) {
    // A libcurl that was copied from another machine looks where that had them.
    for (const char* system :
         {"/etc/ssl/ca-bundle.pem", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/certs/ca-certificates.crt"}) {
      if (access(system, R_OK) == 0) curl_easy_setopt(curl, CURLOPT_CAINFO, system);
    }
    curl_easy_setopt(curl, CURLOPT_CAPATH, nullptr);
  }
  if (!request.client_certificate.empty()) curl_easy_setopt(curl, CURLOPT_SSLCERT, request.client_certificate.c_str());
  curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, request.verifies_tls ? 1L : 0L);
  curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, request.verifies_tls ? 2L : 0L);
}

HttpError error_of_status(Exchange& exchange) {
  HttpError error(concat("HTTP status ", exchange.status()));
  curl_off_t seconds = 0;  // libcurl reads a date too.
  curl_easy_getinfo(exchange.curl, CURLINFO_RETRY_AFTER, &seconds);
  error.status = exchange.status();
  error.retry_after = std::clamp(Seconds(seconds), Seconds(0), kLongestRetryAfter);
  error.is_transient = std::ranges::count(kTransientStatuses, error.status) > 0 || (error.status == 413 && seconds > 0);
  error.body = std::make_shared<std::string>(std::move(exchange.body));
  return error;
}

HttpError error_of_transfer(CURLcode code, const char* reason) {
  HttpError error(*reason != '\0' ? reason : curl_easy_strerror(code));
  error.is_transient = std::ranges::count(kLastingFaults, code) == 0;
  return error;
}

}  // namespace

HttpResponse send_http(const HttpRequest& request) {
  [[maybe_unused]] static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(nullptr, curl_slist_free_all);
  for (const std::string& header : request.headers) headers.reset(curl_slist_append(headers.release(), header.c_str()));
  std::array<char, CURL_ERROR_SIZE> reason{};
  const std::unique_ptr<CURL, void (*)(CURL*)> owner(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = owner.get();
  Exchange exchange{curl, request};
  const bool is_secure = to_lower(request.url).starts_with("https");
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "hookline");
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  if (request.body) curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.body->c_str());
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, request.follows_redirects ? 1L : 0L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, is_secure ? "https" : "http,https");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, static_cast<long>(request.timeout.count()));
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, static_cast<long>(request.timeout.count()));
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive_body);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &exchange);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, report_progress);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &exchange);
  set_credentials(curl, request);
  set_certificates(curl, request);

  if (const CURLcode code = curl_easy_perform(curl); code != CURLE_OK) throw error_of_transfer(code, reason.data());
  if (!exchange.is_success()) throw error_of_status(exchange);
  const char* type = nullptr;
  curl_easy_getinfo(curl, CURLINFO_CONTENT_TYPE, &type);
  return {type != nullptr ? type : "", std::move(exchange.body)};
}

Seconds RetryPolicy::wait_after(int failures, const HttpError& error) const {
  if (respects_retry_after && error.retry_after > Seconds(0)) return error.retry_after;
  if (failures <= 1) return Seconds(0);
  std::random_device source;
  const double jitter = backoff_jitter * std::uniform_real_distribution<>()(source);
  return std::min(Seconds(std::ldexp(backoff_factor, failures - 1) + jitter), kLongestBackoff);
}

std::string origin_of(const std::string& url) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return "";
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_DEFAULT_PORT);
    return text != nullptr ? to_lower(CurlText(text, curl_free).get()) : "";
  };
  return concat(part(CURLUPART_SCHEME), "://", part(CURLUPART_HOST), ':', part(CURLUPART_PORT));
}

std::string shown_url(std::string url) {
  url.erase(std::min(url.find_first_of("?#"), url.size()));
  const size_t host = url.find("//") + 2;
  if (const size_t at = url.substr(0, url.find('/', host)).rfind('@'); at != std::string::npos)
    url.erase(host, at + 1 - host);
  return url;
}

std::string url_encoded(const std::string& text) {
  return CurlText(curl_easy_escape(nullptr, text.c_str(), 0), curl_free).get();
}

}  // namespace hookline
