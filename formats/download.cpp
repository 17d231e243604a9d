#include <hookline/formats/download.h>

#include <algorithm>
#include <cstring>
#include <fcntl.h>
#include <sys/file.h>
#include <thread>
#include <unistd.h>

#include <hookline/core/environment.h>
#include <hookline/core/log.h>
#include <hookline/core/progress_bar.h>
#include <hookline/core/scope_exit.h>
#include <hookline/formats/atomic_file.h>
#include <hookline/formats/http.h>
#include <hookline/formats/hubs.h>
#include <hookline/formats/sha256.h>

namespace hookline {
namespace {

namespace fs = std::filesystem;

constexpr RetryPolicy kDownloadRetries{.max_retries = 4, .backoff_factor = 0.25};
constexpr Seconds kLongestDownloadWait = std::chrono::minutes(5);

/// Empty if no variable says where.
fs::path cache_folder() {
  for (const auto& [variable, below] :
       {std::pair{"HOOKLINE_CACHE", ""}, {"XDG_CACHE_HOME", "hookline"}, {"HOME", ".cache/hookline"}}) {
    if (const fs::path folder = path_variable(variable, ""); !folder.empty()) return folder / below;
  }
  return {};
}

std::string name_in(const std::string& url) { return split(shown_url(url), '/').back(); }

/// Each URL has a folder named by its FNV-1a hash, since many files are called model.safetensors.
fs::path path_in_cache(const std::string& url) {
  constexpr size_t kLongestName = 120;
  uint64_t hash = 0xCBF29CE484222325;
  for (const unsigned char byte : url) hash = (hash ^ byte) * 0x100000001B3;
  std::string name = name_in(url).substr(0, kLongestName);
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-'; }, '_');
  return fs::path(concat(std::hex, hash)) / (name.empty() || name.starts_with('.') ? "file" + name : name);
}

std::optional<fs::path> found_in_torch_hub(const std::string& url) {
  fs::path file = torch_hub_file(name_in(url));
  if (std::error_code ignored; !fs::is_regular_file(file, ignored)) return std::nullopt;
  if (const std::string hash = hash_in_name(name_in(url)); hash.empty()) {
    log_warning("Using ", file.string(), " for ", shown_url(url),
                ", by its name alone, as torch.hub does; move it away if it is another file");
  } else if (Sha256::of_file(file).starts_with(hash)) {
    log_info("Using ", file.string(), " for ", shown_url(url));
  } else {
    log_warning(file.string(), " does not have the SHA-256 hash in its name, and is not used");
    return std::nullopt;
  }
  return file;
}

void show_progress(const std::string& label, int64_t done, int64_t total, int& logged_quarters) {
  const double fraction = std::min(static_cast<double>(done) / static_cast<double>(total), 1.0);
  const std::string size = concat("of ", format_fixed(static_cast<double>(total) / 1e6, 1), " MB");
  if (const int width = terminal_width(); width > 0) {
    set_status_line(progress_bar(label, fraction, size, width));
  } else if (const int quarters = static_cast<int>(4 * fraction); quarters > logged_quarters) {
    log_info(label, ": ", 25 * (logged_quarters = quarters), "% ", size);
  }
}

void try_download(const std::string& url, const fs::path& file) {
  AtomicFile target(file);
  Sha256 sha256;
  int logged_quarters = 0;
  HttpRequest request{.url = url, .token = is_on_hugging_face(url) ? hugging_face_token() : ""};
  request.receive = [&](std::string_view bytes) {
    target.write(bytes);
    sha256.add(bytes);
  };
  request.progress = [&](int64_t done, int64_t total) {
    if (total > 0) show_progress(file.filename(), done, total, logged_quarters);
    return true;
  };
  const ScopeExit clear_progress([] { set_status_line(""); });
  if (contains(send_http(request).content_type, "text/html")) throw Error("it is a web page, and not the file itself");
  if (const std::string hash = hash_in_name(name_in(url)), actual = sha256.finish(); !actual.starts_with(hash))
    throw Error(concat("its SHA-256 hash is ", actual, ", but its name says that this starts with ", hash));
  target.commit();
}

void download_with_retries(const std::string& url, const fs::path& file) {
  for (int tries = 1;; ++tries) {
    try {
      return try_download(url, file);
    } catch (const HttpError& error) {
      if ((error.status == 401 || error.status == 403) && is_on_hugging_face(url))
        throw Error(concat(error.what(), " (a gated or private model needs an HF_TOKEN that may read it)"));
      if (!error.is_transient) throw;
      if (tries > kDownloadRetries.max_retries) throw Error(concat(error.what(), " (tried ", tries, " times)"));
      const Seconds wait = kDownloadRetries.wait_after(tries, error);
      if (wait > kLongestDownloadWait)
        throw Error(concat(error.what(), " (the server asks for a wait of ", format_duration(wait.count()), ')'));
      log_warning(shown_url(url), ": ", error.what(), "; trying again in ", wait.count(), " s");
      std::this_thread::sleep_for(wait);
    }
  }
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
  download_with_retries(url, file);
}

}  // namespace

bool is_url(std::string_view source) {
  const std::string lower = to_lower(source);
  return lower.starts_with("http://") || lower.starts_with("https://");
}

fs::path local_file(const std::string& source) {
  if (!is_url(source)) return source;
  const fs::path cache = cache_folder();
  fs::path file = cache / path_in_cache(source);
  try {
    if (!cache.empty() && fs::exists(file)) return file;
    if (const std::optional<fs::path> found = found_in_torch_hub(source)) return *found;
    if (cache.empty()) throw Error("there is no home folder to keep it in, and HOOKLINE_CACHE is not set");
    download(source, file);
  } catch (const std::exception& error) {
    throw Error(concat("cannot download ", shown_url(source), ": ", error.what(),
                       "; correct the URL, or fetch the file by hand and name it instead"));
  }
  return file;
}

}  // namespace hookline
