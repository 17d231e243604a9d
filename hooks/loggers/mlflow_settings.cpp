#include <hookline/hooks/loggers/mlflow_settings.h>

#include <charconv>
#include <fstream>

#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <boost/property_tree/ini_parser.hpp>

#include <hookline/core/environment.h>
#include <hookline/core/json.h>
#include <hookline/core/log.h>

namespace hookline {
namespace {

bool flag_variable(const char* name, bool fallback) {
  const std::string text = to_lower(first_variable({name}));
  if (text.empty()) return fallback;
  if (text == "true" || text == "1") return true;
  if (text == "false" || text == "0") return false;
  throw Error(concat(name, " is ", in_quotes(text), "; set it to true or false"));
}

template <class Number>
Number number_variable(const char* name, Number fallback, Number least, Number most) {
  const std::string text = first_variable({name});
  if (text.empty()) return fallback;
  Number number{};
  const auto [end, fault] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (fault == std::errc() && *end == '\0' && number >= least && number <= most) return number;
  throw Error(concat(name, " is ", in_quotes(text), "; set it to a ", std::integral<Number> ? "whole " : "",
                     "number from ", least, " to ", most));
}

/// What `mlflow.login()` writes, and its users do by hand.
boost::property_tree::iptree stored_credentials() {
  const std::string path = expand_user("~/.mlflow/credentials");
  boost::property_tree::iptree sections;
  try {
    if (std::ifstream file(path); file) boost::property_tree::read_ini(file, sections);
  } catch (const boost::property_tree::ini_parser_error& error) {
    log_warning(path, ':', error.line(), ": ", error.message(), "; write each line as key = value. It is not used");
  }
  return sections;
}

void read_credentials(HttpRequest& request) {
  const boost::property_tree::iptree stored = stored_credentials();
  const auto credential = [&](const char* name) {
    const std::string value = first_variable({name});
    return !value.empty() ? value : boost::replace_all_copy(stored.get(concat("mlflow.", name), ""), "%%", "%");
  };
  request.password = credential("MLFLOW_TRACKING_PASSWORD");
  request.token = first_variable({"MLFLOW_TRACKING_TOKEN"});
  if (!request.password.empty() || request.token.empty()) request.user = credential("MLFLOW_TRACKING_USERNAME");
  request.netrc_file = path_variable("NETRC", "~/.netrc");
  if (flag_variable("MLFLOW_TRACKING_AWS_SIGV4", false) || !first_variable({"MLFLOW_TRACKING_AUTH"}).empty()) {
    log_warning(
        "MLFLOW_TRACKING_AWS_SIGV4 and MLFLOW_TRACKING_AUTH need MLflow's Python plugins, and have no effect; use "
        "MLFLOW_TRACKING_TOKEN, or a proxy that signs the requests");
  }
}

void read_certificates(HttpRequest& request) {
  request.verifies_tls = !flag_variable("MLFLOW_TRACKING_INSECURE_TLS", false);
  if (!request.verifies_tls && !first_variable({"MLFLOW_TRACKING_SERVER_CERT_PATH"}).empty())
    throw Error("MLFLOW_TRACKING_INSECURE_TLS and MLFLOW_TRACKING_SERVER_CERT_PATH are both set; unset one");
  request.ca_bundle = path_variable("MLFLOW_TRACKING_SERVER_CERT_PATH", first_variable({"REQUESTS_CA_BUNDLE"}));
  request.client_certificate = path_variable("MLFLOW_TRACKING_CLIENT_CERT_PATH", "");
}

Dict read_context_tags() {
  const std::string text = first_variable({"MLFLOW_RUN_CONTEXT"});
  try {
    return text.empty() ? Dict() : parse_json(text).dict();
  } catch (const Error&) {
    rethrow_with_context("MLFLOW_RUN_CONTEXT must be a JSON object of tags");
  }
}

}  // namespace

MlflowSettings MlflowSettings::from_environment() {
  constexpr int kDay = 86'400;
  HttpRequest request{.headers = {"Content-Type: application/json"},
                      .follows_redirects = flag_variable("MLFLOW_ALLOW_HTTP_REDIRECTS", true),
                      .timeout = std::chrono::seconds(number_variable("MLFLOW_HTTP_REQUEST_TIMEOUT", 120, 1, kDay))};
  if (const std::string workspace = boost::trim_copy(first_variable({"MLFLOW_WORKSPACE"})); !workspace.empty())
    request.headers.push_back("X-MLFLOW-WORKSPACE: " + url_encoded(workspace));
  read_credentials(request);
  read_certificates(request);
  return {.request = std::move(request),
          .retries = {.max_retries = number_variable("MLFLOW_HTTP_REQUEST_MAX_RETRIES", 7, 0, 10),
                      .backoff_factor = number_variable("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", 2.0, 0.0, 120.0),
                      .backoff_jitter = number_variable("MLFLOW_HTTP_REQUEST_BACKOFF_JITTER", 1.0, 0.0, 120.0),
                      .respects_retry_after = flag_variable("MLFLOW_HTTP_RESPECT_RETRY_AFTER_HEADER", true)},
          .truncates_long_values = flag_variable("MLFLOW_TRUNCATE_LONG_VALUES", true),
          .experiment_name = first_variable({"MLFLOW_EXPERIMENT_NAME"}),
          .experiment_id = first_variable({"MLFLOW_EXPERIMENT_ID"}),
          .run_id = first_variable({"MLFLOW_RUN_ID"}),
          .context_tags = read_context_tags()};
}

}  // namespace hookline
