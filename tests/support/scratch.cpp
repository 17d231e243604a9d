#include <hookline/tests/support/scratch.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include <hookline/core/log.h>

namespace hookline::test {

Scratch::Scratch() : outer_(fs::current_path()) {
  std::string name = fs::temp_directory_path() / "hookline test é XXXXXX";
  folder_ = mkdtemp(name.data());
  fs::current_path(folder_);
  fs::create_directory_symlink(source_dir() / "tests/parity/data", "data");
}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::current_path(outer_, ignored);
  fs::remove_all(folder_, ignored);
}

void write_file(const fs::path& file, const std::string& bytes) {
  if (file.has_parent_path()) fs::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << bytes;
}

std::string read_file(const fs::path& file) { return concat(std::ifstream(file, std::ios::binary).rdbuf()); }

std::vector<std::string> files_in(const fs::path& folder, const std::string& ending) {
  std::vector<std::string> names;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.path().string().ends_with(ending)) names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

std::string log_of(const std::function<void()>& action) {
  fs::remove("captured.log");
  const LogFile file("captured.log");
  action();
  return read_file("captured.log");
}

}  // namespace hookline::test
