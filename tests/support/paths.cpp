#include <hookline/tests/support/paths.h>

namespace hookline::test {

std::filesystem::path source_dir() { return SOURCE_DIR; }
std::filesystem::path binary_dir() { return BINARY_DIR; }
std::string python() { return PYTHON; }

}  // namespace hookline::test
