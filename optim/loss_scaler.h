#pragma once

#include <cstdint>
#include <limits>

#include <hookline/core/config.h>

namespace hookline {

/// The factor that keeps small half-precision gradients from rounding to zero. It follows PyTorch's GradScaler.
class HOOKLINE_API LossScaler {
 public:
  /// `setting` is a number (a fixed scale), "dynamic", or a dict of GradScaler's options.
  /// A dynamic scale never grows beyond `limit`.
  explicit LossScaler(const Config& setting, float limit = std::numeric_limits<float>::max());

  double scale() const { return scale_; }
  bool is_dynamic() const { return is_dynamic_; }

  /// Call once for each update.
  void update(bool overflowed);

  /// With GradScaler's keys.
  Dict state_dict() const;
  /// Takes the scale and the count of clean updates. The settings, and a fixed scale, stay as they are configured.
  void load_state_dict(const Value& saved);

 private:
  bool is_dynamic_ = true;
  float scale_ = 65536;
  float limit_;
  double growth_factor_ = 2;
  double backoff_factor_ = 0.5;
  int64_t growth_interval_ = 2000;
  int64_t clean_updates_ = 0;
};

}  // namespace hookline
