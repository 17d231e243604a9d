#pragma once

#include <map>
#include <set>
#include <string>

namespace hookline {

/// Gives each name a key of its own that an MLflow server takes, which is the name itself where it can be. Not part of
/// the public API.
class MlflowKeys {
 public:
  static bool is_valid(const std::string& name);

  const std::string& operator()(const std::string& name);

 private:
  std::map<std::string, std::string> keys_;
  std::set<std::string> taken_;
};

/// MLflow's limits count characters, and not bytes.
std::string first_characters(const std::string& text, size_t count);

}  // namespace hookline
