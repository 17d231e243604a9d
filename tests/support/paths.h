#pragma once

#include <filesystem>
#include <string>

namespace hookline::test {

std::filesystem::path source_dir();
std::filesystem::path binary_dir();
std::string python();

}  // namespace hookline::test
