#pragma once

#include <functional>
#include <string>
#include <sys/types.h>
#include <vector>

#include <gtest/gtest.h>

namespace hookline::test {

struct Finished {
  /// The exit status, or minus the signal that killed it.
  int status;
  std::string out;
  std::string err;
};

/// A child process, whose output goes to files in the working folder. It is killed if the test ends first.
class Process {
 public:
  explicit Process(std::vector<std::string> command);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  void signal(int number) const;
  /// Waits until the text appears in its standard output.
  void await_output(const std::string& text) const;
  Finished wait();

 private:
  std::string log_;
  pid_t id_ = 0;
};

/// The command line of `hookline ARGUMENTS`.
std::vector<std::string> hookline_command(std::vector<std::string> arguments);
Finished run_hookline(std::vector<std::string> arguments);

/// Runs a Python program, with torch and numpy (as np) imported.
testing::AssertionResult python_succeeds(const std::string& program);

/// Polls for up to a minute.
bool eventually(const std::function<bool()>& condition);

}  // namespace hookline::test
