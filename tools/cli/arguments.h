#pragma once

#include <variant>

#include <hookline/recipe/recipe.h>

inline constexpr int kRunFailed = 1;
inline constexpr int kBadUsage = 2;

struct Arguments {
  std::string command;
  /// Configs, or the logs of `plot`.
  std::vector<std::string> files;
  std::vector<std::string> plugins;
  std::vector<std::string> overrides;
  /// What flags say that a config key could say too, and the flag that said it.
  std::vector<std::tuple<std::string, hookline::Value, std::string>> settings;
  hookline::RecipeOptions recipe;
  std::string kind;
  std::string output;
  std::vector<std::string> keys;
  std::string checkpoint;
  std::vector<std::string> inputs;
  int top = 5;
  std::string out_dir = "predictions";
  double opacity = 0.5;
  std::vector<int> size;
  hookline::LrSweep sweep;
  bool prints_json = false;
  bool builds = false;
  int ranks = 0;
  std::vector<std::string> command_line;
  hookline::Host* host = nullptr;
};

/// Returns an exit status instead if it has printed the help, the version or a fault.
std::variant<Arguments, int> parse_arguments(const std::vector<std::string>& words);
