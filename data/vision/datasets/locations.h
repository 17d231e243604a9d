#pragma once

#include <filesystem>

#include <hookline/core/paths.h>

namespace hookline {

/// For a dataset that is one folder: `data_root`, `data_prefix`, or the second within the first.
inline std::filesystem::path read_folder(const Config& config) {
  const std::filesystem::path root = get_optional_path(config, "data_root").value_or("");
  if (root.empty()) return get_path(config, "data_prefix");
  const std::string prefix = get_optional_path(config, "data_prefix").value_or("");
  return prefix.empty() ? root : root / prefix;
}

/// By `split`, or without one by `test_mode`.
inline bool reads_test_split(const Config& config) {
  const char* usual = config.get("test_mode", false) ? "test" : "train";
  return config.with_default("split", usual).choice("split", {"train", "test"}) == "test";
}

}  // namespace hookline
