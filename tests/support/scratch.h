#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include <hookline/core/error.h>
#include <hookline/tests/support/paths.h>

namespace hookline::test {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

/// Runs a test in an empty working folder of its own, where data/ is the parity cases' data.
class Scratch : public testing::Test {
 protected:
  Scratch();
  ~Scratch() override;

 private:
  fs::path outer_;
  fs::path folder_;
};

void write_file(const fs::path& file, const std::string& bytes);
std::string read_file(const fs::path& file);
/// The sorted names in a folder that end so.
std::vector<std::string> files_in(const fs::path& folder, const std::string& ending = ".pth");

/// Matches text that has all the pieces.
template <class... Pieces>
auto Mentions(const Pieces&... pieces) {
  return AllOf(HasSubstr(pieces)...);
}

/// The message of the exception that the action throws, which must be of this type.
template <class Exception = Error, class Action>
std::string failure_of(const Action& action) {
  try {
    action();
  } catch (const Exception& error) {
    return error.what();
  }
  ADD_FAILURE() << "nothing was thrown";
  return "";
}

/// What the action logs.
std::string log_of(const std::function<void()>& action);

}  // namespace hookline::test
