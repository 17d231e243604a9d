#pragma once

#include <filesystem>

#include <hookline/core/config.h>

namespace hookline {

/// For a dataset that is one folder: `data_root`, `data_prefix`, or the second within the first.
inline std::filesystem::path read_folder(const Config& config) {
  const std::filesystem::path root = config.get<std::string>("data_root", "");
  if (root.empty()) return config.get<std::string>("data_prefix");
  const auto prefix = config.get<std::string>("data_prefix", "");
  return prefix.empty() ? root : root / prefix;
}

/// By `split`, or without one by `test_mode`.
inline bool reads_test_split(const Config& config) {
  const char* usual = config.get("test_mode", false) ? "test" : "train";
  return config.with_default("split", usual).choice("split", {"train", "test"}) == "test";
}

}  // namespace hookline
