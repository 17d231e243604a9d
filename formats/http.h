#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <hookline/core/error.h>

namespace hookline {

using Seconds = std::chrono::duration<double>;

struct HttpRequest {
  std::string url;
  /// Makes it a POST.
  std::optional<std::string> body = {};
  std::vector<std::string> headers = {};
  /// Credentials go to the URL's own scheme, host and port only, wherever it redirects. A user comes before a token.
  std::string user = {};
  std::string password = {};
  std::string token = {};
  /// For a host's credentials, if there are no others.
  std::string netrc_file = {};
  /// A file or a folder. The default is CURL_CA_BUNDLE, SSL_CERT_FILE or the system's.
  std::string ca_bundle = {};
  /// A PEM file with the certificate and its key.
  std::string client_certificate = {};
  bool verifies_tls = true;
  bool follows_redirects = true;
  /// For connecting, and for any silence after that.
  std::chrono::seconds timeout{30};
  /// Takes the body of a successful response, piece by piece. It must not throw.
  std::function<void(std::string_view)> receive = {};
  /// Called at least once a second, and cancels the request by returning false. An unknown total is 0.
  std::function<bool(int64_t done, int64_t total)> progress = {};
};

struct HttpResponse {
  std::string content_type;
  /// Unless the request has taken it. At most 16 MiB.
  std::string body;
};

class HttpError : public Error {
 public:
  using Error::Error;

  /// 0 if no whole response came.
  long status = 0;
  /// Whether the same request may succeed later.
  bool is_transient = false;
  /// 0 if the server has named no time.
  Seconds retry_after{0};
  /// The response's body, shared so that copying cannot throw.
  std::shared_ptr<const std::string> body = std::make_shared<std::string>();
};

/// One attempt. Throws an HttpError unless the status is 2xx.
HttpResponse send_http(const HttpRequest& request);

/// When to try again, by the rules of urllib3's Retry.
struct RetryPolicy {
  /// The wait before the next attempt, after so many failures in a row.
  Seconds wait_after(int failures, const HttpError& error) const;

  int max_retries;
  double backoff_factor;
  double backoff_jitter = 0;
  bool respects_retry_after = true;
};

/// As "https://host:443", in lower case, or "" if it is no URL.
std::string origin_of(const std::string& url);

/// Without a password or a query, which may hold a token.
std::string shown_url(std::string url);

std::string url_encoded(const std::string& text);

}  // namespace hookline
