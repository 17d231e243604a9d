#pragma once

#include <hookline/recipe/dialects/dialects.h>
#include <hookline/runner/hook.h>

namespace hookline {

/// The config as it was understood, with what the flags did to it. Not part of the public API.
Value resolve_config(const Config& config, const RecipeSpec& spec, const TranslationOptions& options, uint64_t seed);

/// Writes the config that repeats the run into the work folder.
class ResolvedConfigHook final : public Hook {
 public:
  explicit ResolvedConfigHook(Config source) : source_(std::move(source)) {}

  Priority default_priority() const override { return Priority::HIGHEST; }
  void before_run(Runner& runner) override;

 private:
  std::filesystem::path choose_file(const std::filesystem::path& folder) const;

  Config source_;
};

}  // namespace hookline
