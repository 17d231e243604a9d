#pragma once

#include <functional>

#include <hookline/core/config.h>

namespace hookline {

// Options of models. What LibTorch would refuse in its own words, or crash on, is refused here by its key.

inline constexpr int64_t kLargestCount = 10'000'000;

/// A count of channels, classes or layers.
int64_t read_count(const Config& config, const char* key, std::optional<int64_t> fallback = std::nullopt,
                   int64_t most = kLargestCount);
/// A probability of dropping, by default 0.
double read_rate(const Config& config, const char* key);
/// A number that leaves room for arithmetic in fp32.
double read_number(const Config& config, const char* key, std::optional<double> fallback = std::nullopt);
/// A stride or a dilation for each of so many stages.
std::vector<int64_t> read_steps(const Config& config, const char* key, const std::vector<int64_t>& fallback,
                                int stages);

/// Runs what allocates the weights that `config` describes. If memory runs out, it blames the largest option.
void allocate_weights(const Config& config, const std::function<void()>& build);

}  // namespace hookline
