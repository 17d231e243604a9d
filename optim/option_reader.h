#pragma once

#include <limits>
#include <utility>

#include <hookline/core/config.h>

namespace hookline {

/// Reads and checks an optimizer's options into the dict that becomes its defaults.
class OptionReader {
 public:
  explicit OptionReader(Config config) : config_(std::move(config)) {}

  /// A number that is not negative. Without a fallback, it is required. Updates are computed in fp32.
  OptionReader& number(const char* key, std::optional<double> fallback = std::nullopt,
                       double most = std::numeric_limits<float>::max());
  OptionReader& flag(const char* key, bool fallback = false);
  OptionReader& betas();
  /// Two numbers above 0, the smaller first.
  OptionReader& range(const char* key, double low, double high);
  /// "momentum", "dampening" and "nesterov".
  OptionReader& momentum();
  /// PyTorch's choices of implementation, which change no result.
  OptionReader& implementation_flags();

  Dict done() const { return options_; }

 private:
  Config config_;
  Dict options_;
};

/// Whether the config leaves the fused kernels on. `fused: false` selects the plain ATen update.
inline bool allows_fusion(const Config& config) { return config.get_optional<bool>("fused").value_or(true); }

}  // namespace hookline
