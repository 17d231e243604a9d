// The entries of param_scheduler. Each moves a value by the ratio in which its curve moves.

#include <hookline/core/log.h>
#include <hookline/optim/builtins.h>
#include <hookline/optim/param_scheduler.h>
#include <hookline/optim/schedules/curves.h>

namespace hookline {
namespace {

/// Scales the distance from a floor as a half cosine of this length shrinks in one step.
double follow_cosine(double current, double floor, int64_t step, int64_t length) {
  return floor + (current - floor) * half_cosine(ratio_of(step, length)) / half_cosine(ratio_of(step - 1, length));
}

class StepScheduler final : public ParamScheduler {
 public:
  explicit StepScheduler(const Config& config)
      : size_(config.get<double>("step_size")), gamma_(read_at_least_0(config, "gamma", 0.1)) {
    config.require(size_ > 0, "step_size", "must be above 0");
  }

  double next(double current, const SchedulerStep& now) const override {
    const bool decays = now.step > 0 && std::fmod(now.step, size_ * static_cast<double>(now.scale)) == 0;
    return decays ? current * gamma_ : current;
  }

 private:
  double size_;
  double gamma_;
};

class MultiStep final : public ParamScheduler {
 public:
  explicit MultiStep(const Config& config)
      : milestones_(config.get<std::vector<double>>("milestones")), gamma_(read_at_least_0(config, "gamma", 0.1)) {}

  double next(double current, const SchedulerStep& now) const override {
    for (const double milestone : milestones_) {
      if (milestone * static_cast<double>(now.scale) == static_cast<double>(now.step)) current *= gamma_;
    }
    return current;
  }

 private:
  std::vector<double> milestones_;
  double gamma_;
};

class Constant final : public ParamScheduler {
 public:
  explicit Constant(const Config& config) : factor_(read_fraction(config, "factor", 1.0 / 3)) {
    config.require(factor_ > 0, "factor", "must be above 0");
  }

  double next(double current, const SchedulerStep& now) const override {
    if (now.step == 0) return current * factor_;
    return now.step + 1 == now.steps ? current / factor_ : current;
  }

 private:
  double factor_;
};

class Exponential final : public ParamScheduler {
 public:
  explicit Exponential(const Config& config) : gamma_(read_at_least_0(config, "gamma")) {}

  double next(double current, const SchedulerStep& now) const override {
    return now.step > 0 ? current * gamma_ : current;
  }

 private:
  double gamma_;
};

class Linear final : public ParamScheduler {
 public:
  explicit Linear(const Config& config)
      : first_(read_fraction(config, "start_factor", 1.0 / 3)), last_(read_fraction(config, "end_factor", 1)) {
    config.require(first_ > 0, "start_factor", "must be above 0, since later values are multiples of the first");
  }

  double next(double current, const SchedulerStep& now) const override {
    const auto factor = [&](int64_t step) {
      return interpolate(Curve::line, first_, last_, ratio_of(step, now.steps - 1));
    };
    return now.step == 0 ? current * first_ : current * factor(now.step) / factor(now.step - 1);
  }

 private:
  double first_;
  double last_;
};

class PolyScheduler final : public ParamScheduler {
 public:
  explicit PolyScheduler(const Config& config)
      : floor_{config.locate("eta_min"), read_at_least_0(config, "eta_min", 0)}, power_(config.get("power", 1.0)) {}

  double next(double current, const SchedulerStep& now) const override {
    const int64_t left = now.steps - 1 - now.step;
    if (now.step == 0) return current;
    return floor_.value + (current - floor_.value) * std::pow(ratio_of(left, left + 1), power_);
  }

  std::optional<SharedValue> shared_value() const override { return floor_; }

 private:
  SharedValue floor_;
  double power_;
};

/// With `kSparesZero`, a group that was configured with 0 stays there.
template <bool kSparesZero>
class CosineAnnealingScheduler final : public ParamScheduler {
 public:
  explicit CosineAnnealingScheduler(const Config& config)
      : length_(config.get_optional<int>("T_max").value_or(0)), floor_(config, "eta_min", /*is_required=*/false) {
    config.require(length_ >= 0, "T_max", "must not be negative");
  }

  double next(double current, const SchedulerStep& now) const override {
    if (now.step == 0 || (kSparesZero && now.initial == 0)) return current;
    const int64_t length = length_ > 0 ? length_ * now.scale : now.steps;
    const double floor = floor_.of(now.initial);
    // At the bottom there is no ratio to follow, so the way up starts from the initial value.
    if ((now.step - 1) % (2 * length) == length)
      return current + (now.initial - floor) * (1 - half_cosine(ratio_of(1, length)));
    return follow_cosine(current, floor, now.step, length);
  }

  std::optional<SharedValue> shared_value() const override {
    return kSparesZero ? std::nullopt : std::optional(floor_.shared());
  }

 private:
  int length_;
  Floor floor_;
};

class CosineRestartScheduler final : public ParamScheduler {
 public:
  explicit CosineRestartScheduler(const Config& config) : restarts_(config), floor_(config, "eta_min") {}

  double next(double current, const SchedulerStep& now) const override {
    const auto [period, offset, weight] = restarts_.locate(now.step, now.scale);
    if (period == 0) return current;
    return offset == 0 ? now.initial * weight : follow_cosine(current, floor_.of(now.initial), offset, period);
  }

  std::optional<SharedValue> shared_value() const override { return floor_.shared(); }

 private:
  Restarts restarts_;
  Floor floor_;
};

class OneCycle final : public ParamScheduler {
 public:
  explicit OneCycle(const Config& config) : cycle_(config, "eta_max") {}

  double next(double /*current*/, const SchedulerStep& now) const override {
    return cycle_.at(now.step, now.steps, now.scale, now.group, now.groups);
  }

  std::optional<SharedValue> shared_value() const override { return cycle_.peak().shared(); }

 private:
  RateCycle cycle_;
};

class ReduceOnPlateau final : public ParamScheduler {
 public:
  explicit ReduceOnPlateau(const Config& config)
      : place_(config.locate("monitor")),
        metric_(config.get<std::string>("monitor", "loss")),
        sign_(config.choice("rule", {"less", "greater"}) == "less" ? -1 : 1),
        factor_(read_fraction(config, "factor", 0.1)),
        patience_(config.get("patience", 10)),
        threshold_(read_at_least_0(config, "threshold", 1e-4)),
        is_relative_(config.choice("threshold_rule", {"rel", "abs"}) == "rel"),
        cooldown_(config.get("cooldown", 0)),
        floor_(config, "min_value", 0),
        least_change_(config.get("eps", 1e-8)) {
    config.require(config.get("by_epoch", true), "by_epoch",
                   "must be true, even in a run of iterations, as this reacts to validations");
  }

  double next(double current, const SchedulerStep& /*now*/) const override { return current; }
  bool follows_validation() const override { return true; }

  bool sees_plateau(const Scalars& metrics) override {
    const double* score = metrics.find(metric_);
    if (score == nullptr)
      throw Error(concat(place_.text(),
                         ": the validation has no such metric; name one, with the rule \"greater\" if it is a score: ",
                         suggest(metric_, metrics.keys())));
    const double margin = threshold_ * (is_relative_ ? best_.value_or(0) : 1);
    const bool is_better = best_ ? sign_ * (*score - *best_) > margin : std::isfinite(*score);
    if (is_better) best_ = *score;
    stale_ = is_better || resting_ > 0 ? 0 : stale_ + 1;
    resting_ = std::max(resting_ - 1, 0);
    if (stale_ <= patience_) return false;
    stale_ = 0;
    resting_ = cooldown_;
    return true;
  }

  double after_plateau(double current, const SchedulerStep& now) const override {
    const double reduced = std::max(current * factor_, floor_.of(now.group, now.groups));
    return current - reduced > least_change_ ? reduced : current;
  }

  void serialize(State& state) override {
    std::string metric = metric_;
    double sign = sign_;
    state("best", best_)("stale", stale_)("resting", resting_)("monitor", metric)("sign", sign);
    if (metric == metric_ && sign == sign_) return;
    place_.warn("the checkpoint's run watched ", metric, sign > 0 ? " rise" : " fall", ", so a new best begins");
    best_.reset();
    stale_ = resting_ = 0;
  }

 private:
  Location place_;
  std::string metric_;
  double sign_;
  double factor_;
  int patience_;
  double threshold_;
  bool is_relative_;
  int cooldown_;
  PerGroup floor_;
  double least_change_;

  std::optional<double> best_;
  int stale_ = 0;
  int resting_ = 0;
};

/// Without an option, the config names one.
template <class Scheduler>
void add_for(Registry<ParamScheduler>& registry, const std::string& name, const std::string& option = "") {
  registry.add(name, [option](const Config& config, const Registries& /*registries*/) -> Builder<ParamScheduler> {
    auto scheduler = std::make_shared<Scheduler>(config);
    scheduler->option = option.empty() ? config.get<std::string>("param_name") : option;
    return [scheduler] { return scheduler; };
  });
}

template <class Scheduler>
void add_family(Registry<ParamScheduler>& registry, const std::string& curve) {
  add_for<Scheduler>(registry, curve + "LR", "lr");
  add_for<Scheduler>(registry, curve + "Momentum", "momentum");
  add_for<Scheduler>(registry, curve + "ParamScheduler");
}

}  // namespace

void add_param_schedulers(Registry<ParamScheduler>& registry) {
  add_family<StepScheduler>(registry, "Step");
  add_family<MultiStep>(registry, "MultiStep");
  add_family<Constant>(registry, "Constant");
  add_family<Exponential>(registry, "Exponential");
  add_family<Linear>(registry, "Linear");
  add_family<PolyScheduler>(registry, "Poly");
  add_family<CosineAnnealingScheduler<false>>(registry, "CosineAnnealing");
  add_family<CosineRestartScheduler>(registry, "CosineRestart");
  add_family<ReduceOnPlateau>(registry, "ReduceOnPlateau");
  add_for<OneCycle>(registry, "OneCycleLR", "lr");
  add_for<OneCycle>(registry, "OneCycleParamScheduler");
  add_for<CosineAnnealingScheduler<true>>(registry, "CosineAnnealingWeightDecay", "weight_decay");
}

}  // namespace hookline
