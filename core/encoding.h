#pragma once

#include <string>

namespace hookline {

/// From UTF-8 with or without a BOM, UTF-16 or UTF-32.
std::string to_utf8(std::string input);

}  // namespace hookline
