#pragma once

#include <filesystem>
#include <string>

#include <hookline/core/api.h>

namespace hookline {

/// Whether it starts with http:// or https://.
HOOKLINE_API bool is_url(std::string_view source);

/// A path as it is, or the cached copy of a URL, which is downloaded if there is none. Processes that share the cache
/// wait for the one that downloads. The cache is $HOOKLINE_CACHE, or hookline/ under $XDG_CACHE_HOME or ~/.cache.
/// A file that torch.hub has downloaded is used where it is.
HOOKLINE_API std::filesystem::path local_file(const std::string& source);

}  // namespace hookline
