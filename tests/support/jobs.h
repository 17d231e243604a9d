#pragma once

#include <hookline/tests/support/process.h>
#include <hookline/tests/support/training.h>

namespace hookline::test {

/// How a test's recipe is spread over processes.
struct Layout {
  /// 0 for a lone process.
  int ranks = 0;
  /// "ddp", or a `sharding_strategy`.
  std::string_view strategy = "ddp";
};

inline std::ostream& operator<<(std::ostream& out, const Layout& layout) {
  return out << layout.strategy << layout.ranks;
}

constexpr Layout kLone{};
constexpr Layout kDdp{2};
constexpr Layout kFsdp{2, "FULL_SHARD"};

/// Writes exp.json: `small_recipe`, shuffled, with 6 batches an epoch of 12 samples in all, and the plugin `awkward`.
void write_job_recipe(const Strings& overrides = {});

/// The arguments of `hookline` that train exp.json in `folder`, but for those that launch the ranks.
Strings rank_arguments(const Layout& layout, const std::string& folder, const Strings& overrides = {});
/// The same with `--nproc`.
Strings job_arguments(const Layout& layout, const std::string& folder, const Strings& overrides = {});

/// Trains in a fresh folder, and returns the last checkpoint. Throws if the job fails.
Value train_job(const Layout& layout, const std::string& folder, const Strings& overrides = {});

/// The weights, the optimizer's state, and the hooks' tensors.
TensorMap all_tensors(const Value& checkpoint);

/// The records of a run's .log.json, after its header.
List logged_records(const fs::path& folder);

}  // namespace hookline::test
