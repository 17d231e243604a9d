#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include <hookline/optim/optimizer.h>

namespace hookline {

struct GradClip {
  double max_norm;
  double norm_type = 2;
  /// Clamps each element to `max_norm` instead.
  bool is_by_value = false;
};

struct UpdateRequest {
  /// The gradients are this many times too large.
  double loss_scale = 1;
  /// A factor for each parameter, by its `index`, or empty.
  std::vector<double> multipliers;
  std::optional<GradClip> clip;
  /// If set, it is called once the gradients are unscaled and multiplied in place, and may change them.
  std::function<void()> on_gradients;
  /// The ranks that make this update together, if there are several. They all apply it, or none does.
  const World* world = nullptr;
  /// If given, one bool on the device. When it is false, the update is skipped as for a gradient that is not finite.
  at::Tensor only_if;
};

struct UpdateResult {
  /// False if a gradient was not finite. Then no weight and no optimizer state has changed.
  bool is_applied;
  /// Before clipping, in the clip's norm or else the 2-norm.
  double grad_norm;
  bool is_fused;
};

/// One update: unscale, multiply, check, clip, step, refresh the half weights.
/// It takes two passes over memory if every parameter suits the fused kernels, and plain ATen operators if not.
class HOOKLINE_API Updater {
 public:
  Updater();
  ~Updater();

  UpdateResult update(const std::vector<Optimizer*>& optimizers, const UpdateRequest& request);

  /// The same in two steps, between which a GPU works and the host is free. Until the second, the parameters' `steps`
  /// count the update as made.
  void start(const std::vector<Optimizer*>& optimizers, const UpdateRequest& request);
  UpdateResult finish();
  /// Between the two: whether the update is skipped, as one bool that need not be on the host.
  at::Tensor found_inf() const;
  /// Whether the last `start` left the update to a GPU, without waiting.
  bool was_queued() const;

 private:
  struct Fusion;
  std::unique_ptr<Fusion> fusion_;
};

}  // namespace hookline
