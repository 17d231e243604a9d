#include <hookline/formats/download.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <curl/curl.h>
#include <fcntl.h>
#include <memory>
#include <optional>
#include <sys/file.h>
#include <thread>
#include <unistd.h>

#include <hookline/core/error.h>
#include <hookline/core/log.h>
#include <hookline/core/progress_bar.h>
#include <hookline/core/scope_exit.h>
#include <hookline/formats/atomic_file.h>

namespace hookline {
namespace {

namespace fs = std::filesystem;

constexpr int kDownloadAttempts = 4;
constexpr long kStalledSeconds = 30;

fs::path cache_folder() {
  for (const auto& [variable, below] :
       {std::pair{"HOOKLINE_CACHE", ""}, {"XDG_CACHE_HOME", "hookline"}, {"HOME", ".cache/hookline"}}) {
    if (const char* folder = std::getenv(variable); folder != nullptr && *folder != '\0')
      return fs::path(folder) / below;
  }
  throw Error("there is no home folder to keep downloads in; set HOOKLINE_CACHE");
}

/// Without a password or a query, which may hold a token.
std::string shown_url(std::string url) {
  url.erase(std::min(url.find_first_of("?#"), url.size()));
  const size_t host = url.find("//") + 2;
  if (const size_t at = url.substr(0, url.find('/', host)).rfind('@'); at != std::string::npos)
    url.erase(host, at + 1 - host);
  return url;
}

/// Each URL has a folder named by its FNV-1a hash, since many files are called model.safetensors.
fs::path cached_path(const std::string& url) {
  constexpr size_t kLongestName = 120;
  uint64_t hash = 0xCBF29CE484222325;
  for (const unsigned char byte : url) hash = (hash ^ byte) * 0x100000001B3;
  std::string name = split(shown_url(url), '/').back().substr(0, kLongestName);
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-'; }, '_');
  return cache_folder() / concat(std::hex, hash) / (name.empty() || name.starts_with('.') ? "file" + name : name);
}

struct Transfer {
  AtomicFile file;
  std::string label;
  int logged_quarters = 0;
};

size_t write_download(char* bytes, size_t /*size*/, size_t count, void* transfer) {
  static_cast<Transfer*>(transfer)->file.write(bytes, count);
  return count;
}

int show_progress(void* state, curl_off_t total, curl_off_t done, curl_off_t /*unused*/, curl_off_t /*unused*/) {
  auto& transfer = *static_cast<Transfer*>(state);
  if (total <= 0) return 0;
  const double fraction = std::min(static_cast<double>(done) / static_cast<double>(total), 1.0);
  const std::string size = concat("of ", format_fixed(static_cast<double>(total) / 1e6, 1), " MB");
  if (const int width = terminal_width(); width > 0) {
    set_status_line(progress_bar(transfer.label, fraction, size, width));
  } else if (const int quarters = static_cast<int>(4 * fraction); quarters > transfer.logged_quarters) {
    log_info(transfer.label, ": ", 25 * (transfer.logged_quarters = quarters), "% ", size);
  }
  return 0;
}

/// Returns a fault that may pass, and throws one that will not.
std::optional<std::string> try_download(const std::string& url, const fs::path& file) {
  const std::unique_ptr<CURL, void (*)(CURL*)> owner(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = owner.get();
  Transfer transfer{AtomicFile(file), file.filename()};
  std::array<char, CURL_ERROR_SIZE> reason{};
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "hookline");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, to_lower(url).starts_with("https") ? "https" : "http,https");
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kStalledSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kStalledSeconds);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, write_download);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, show_progress);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  for (const char* variable : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
    if (const char* bundle = std::getenv(variable)) curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);
  }
  const CURLcode result = curl_easy_perform(curl);
  set_status_line("");
  long status = 0;
  const char* type = nullptr;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  curl_easy_getinfo(curl, CURLINFO_CONTENT_TYPE, &type);
  if (result == CURLE_OK) {
    if (type != nullptr && contains(type, "text/html")) throw Error("it is a web page, and not the file itself");
    transfer.file.commit();
    return std::nullopt;
  }
  std::string fault = reason.front() != '\0' ? reason.data() : curl_easy_strerror(result);
  const bool is_refused = status >= 400 && status < 500 && status != 408 && status != 429;
  if (is_refused || result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_URL_MALFORMAT) throw Error(fault);
  return fault;
}

void download(const std::string& url, const fs::path& file) {
  fs::create_directories(file.parent_path());
  const int lock = open((file.parent_path() / ".lock").c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0666);
  if (lock < 0) throw Error(concat(file.parent_path().string(), ": ", std::strerror(errno)));
  const ScopeExit unlock([lock] { close(lock); });
  // On a file system without locks each process downloads for itself, which the rename keeps safe.
  const bool is_alone = flock(lock, LOCK_EX) == 0;
  if (fs::exists(file)) return;
  if (is_alone) remove_partial_files(file.parent_path());
  log_info("Downloading ", shown_url(url), " to ", file.string());
  for (int tries = 1; const std::optional<std::string> fault = try_download(url, file); ++tries) {
    if (tries == kDownloadAttempts) throw Error(concat(*fault, " (tried ", tries, " times)"));
    log_warning(shown_url(url), ": ", *fault, "; trying again");
    std::this_thread::sleep_for(std::chrono::milliseconds(250 << tries));
  }
}

}  // namespace

bool is_url(std::string_view source) {
  const std::string lower = to_lower(source);
  return lower.starts_with("http://") || lower.starts_with("https://");
}

fs::path local_file(const std::string& source) {
  if (!is_url(source)) return source;
  fs::path file = cached_path(source);
  try {
    if (!fs::exists(file)) download(source, file);
  } catch (const std::exception& error) {
    throw Error(concat("cannot download ", shown_url(source), ": ", error.what(),
                       "; correct the URL, or fetch the file by hand and name it instead"));
  }
  return file;
}

}  // namespace hookline
