#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <hookline/core/config.h>

namespace hookline {

/// As Python's os.path.expanduser: a leading `~` or `~user` is that home folder. All else, a URL too, stays as it is.
HOOKLINE_API std::string expand_user(const std::string& path);

/// Text, or a number as the user spelled it: `007` is "007". The config then holds that text.
HOOKLINE_API std::string as_name(const Config& value);

// Read every option that names a file or a folder with one of these. They take a number as a name, and expand `~`.

HOOKLINE_API std::string as_path(const Config& value);
HOOKLINE_API std::string get_path(const Config& config, std::string_view key);
/// For an option that may be absent or null.
HOOKLINE_API std::optional<std::string> get_optional_path(const Config& config, std::string_view key);

}  // namespace hookline
