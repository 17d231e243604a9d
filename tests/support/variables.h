#pragma once

#include <cstdlib>
#include <map>
#include <string>

namespace hookline::test {

/// Sets environment variables while it lives, and unsets those whose value is "".
class Variables {
 public:
  Variables(std::initializer_list<std::pair<std::string, std::string>> values) {
    for (const auto& [name, value] : values) set(name, value);
  }
  Variables(const Variables&) = delete;
  Variables& operator=(const Variables&) = delete;

  ~Variables() {
    for (const auto& [name, value] : outer_) put(name, value);
  }

  void set(const std::string& name, const std::string& value) {
    const char* outer = std::getenv(name.c_str());
    outer_.try_emplace(name, outer != nullptr ? outer : "");
    put(name, value);
  }

 private:
  static int put(const std::string& name, const std::string& value) {
    return value.empty() ? unsetenv(name.c_str()) : setenv(name.c_str(), value.c_str(), 1);
  }

  std::map<std::string, std::string> outer_;
};

}  // namespace hookline::test
