#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <hookline/core/ordered_map.h>

namespace hookline {

/// Reads the files of these names, whatever folder they are in, from a tar archive that may be gzipped.
OrderedMap<std::string> read_from_tar(const std::filesystem::path& path, const std::vector<std::string>& names,
                                      uint64_t largest_file);

}  // namespace hookline
