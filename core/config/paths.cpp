#include <hookline/core/paths.h>

#include <array>
#include <cstdlib>
#include <pwd.h>
#include <unistd.h>

#include <hookline/core/config/node.h>

namespace hookline {
namespace {

/// `user` is "" for our own.
std::optional<std::string> home_of(const std::string& user) {
  if (const char* home = std::getenv("HOME"); user.empty() && home != nullptr && *home != '\0') return home;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 1U << 14U> texts{};
  if (user.empty()) {
    getpwuid_r(getuid(), &entry, texts.data(), texts.size(), &found);
  } else {
    getpwnam_r(user.c_str(), &entry, texts.data(), texts.size(), &found);
  }
  return found != nullptr ? std::optional<std::string>(found->pw_dir) : std::nullopt;
}

}  // namespace

std::string expand_user(const std::string& path) {
  if (!path.starts_with('~')) return path;
  const size_t end = std::min(path.find('/'), path.size());
  const std::optional<std::string> home = home_of(path.substr(1, end - 1));
  if (!home) return path;
  return *home + path.substr(home->ends_with('/') && end < path.size() ? end + 1 : end);
}

std::string as_name(const Config& value) {
  ConfigNode& node = *ConfigNode::of(value);
  if (node.scalar.is_number()) {
    if (node.spelling.empty() && node.kind == Value::Kind::real)
      value.fail(concat("expected a name, got ", node.scalar.describe(), "; write it in quotes"));
    // In place, so that the config that a run writes has the name too.
    node.scalar = node.spelling.empty() ? std::to_string(node.scalar.integer()) : node.spelling;
    node.kind = Value::Kind::text;
  }
  return value.as<std::string>();
}

std::string as_path(const Config& value) { return expand_user(as_name(value)); }

std::string get_path(const Config& config, std::string_view key) {
  return config.is_probe() ? config.get<std::string>(key) : as_path(config.get<Config>(key));
}

std::optional<std::string> get_optional_path(const Config& config, std::string_view key) {
  if (config.is_probe()) return config.get_optional<std::string>(key);
  const std::optional<Config> value = config.get_optional<Config>(key);
  return value ? std::optional(as_path(*value)) : std::nullopt;
}

}  // namespace hookline
