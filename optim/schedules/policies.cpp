// The policies of lr_config and momentum_config.

#include <hookline/optim/builtins.h>
#include <hookline/optim/schedule.h>
#include <hookline/optim/schedules/curves.h>

namespace hookline {
namespace {

/// A policy that serves both spells its options with "lr" or with "momentum".
enum class Of : uint8_t { lr, momentum };

std::string floor_key(Of quantity) { return quantity == Of::lr ? "min_lr" : "min_momentum"; }

class Fixed final : public Schedule {
 public:
  double rate(double initial, const ScheduleContext& /*now*/) const override { return initial; }
};

/// Multiplies by `gamma` at each of a list of steps, or every so many steps.
template <Of kQuantity>
class Step final : public Schedule {
 public:
  explicit Step(const Config& config)
      : steps_(config.get<std::vector<int64_t>>("step")),
        is_periodic_(config.get<Config>("step").kind() != Value::Kind::list),
        gamma_(read_at_least_0(config, "gamma", kQuantity == Of::lr ? 0.1 : 0.5)),
        floor_{config.locate(floor_key(kQuantity)), config.get_optional<double>(floor_key(kQuantity)).value_or(0)} {
    config.require(std::ranges::all_of(steps_, [](int64_t step) { return step > 0; }), "step", "must be above 0");
  }

  double rate(double initial, const ScheduleContext& now) const override {
    const auto next = std::ranges::find_if(steps_, [&](int64_t step) { return now.done < step; });
    const int64_t decays = is_periodic_ ? now.done / steps_.front() : next - steps_.begin();
    return std::max(initial * std::pow(gamma_, decays), floor_.value);
  }

  std::optional<SharedValue> shared_value() const override { return floor_; }

 private:
  std::vector<int64_t> steps_;
  bool is_periodic_;
  double gamma_;
  SharedValue floor_;
};

class Exp final : public Schedule {
 public:
  explicit Exp(const Config& config) : gamma_(read_at_least_0(config, "gamma")) {}

  double rate(double initial, const ScheduleContext& now) const override {
    return initial * std::pow(gamma_, now.done);
  }

 private:
  double gamma_;
};

class Inv final : public Schedule {
 public:
  explicit Inv(const Config& config) : gamma_(read_at_least_0(config, "gamma")), power_(config.get("power", 1.0)) {}

  double rate(double initial, const ScheduleContext& now) const override {
    return initial / std::pow(1 + gamma_ * static_cast<double>(now.done), power_);
  }

 private:
  double gamma_;
  double power_;
};

class Poly final : public Schedule {
 public:
  explicit Poly(const Config& config)
      : power_(config.get("power", 1.0)), floor_{config.locate("min_lr"), read_at_least_0(config, "min_lr", 0)} {}

  double rate(double initial, const ScheduleContext& now) const override {
    return floor_.value + (initial - floor_.value) * std::pow(std::max(0.0, 1 - now.fraction()), power_);
  }

  std::optional<SharedValue> shared_value() const override { return floor_; }

 private:
  double power_;
  SharedValue floor_;
};

template <Curve kCurve, Of kQuantity>
class Annealing : public Schedule {
 public:
  explicit Annealing(const Config& config) : floor_(config, floor_key(kQuantity)) {}

  double rate(double initial, const ScheduleContext& now) const override { return after(initial, now.done, now.total); }
  std::optional<SharedValue> shared_value() const override { return floor_.shared(); }

 protected:
  double after(double initial, int64_t done, int64_t total) const {
    return interpolate(kCurve, initial, floor_.of(initial), total == 0 ? 1 : ratio_of(done, total));
  }

 private:
  Floor floor_;
};

using CosineAnnealing = Annealing<Curve::cosine, Of::lr>;

class FlatCosineAnnealing final : public CosineAnnealing {
 public:
  explicit FlatCosineAnnealing(const Config& config)
      : CosineAnnealing(config), flat_share_(read_fraction(config, "start_percent", 0.75)) {}

  double rate(double initial, const ScheduleContext& now) const override {
    const int64_t start = std::llrint(static_cast<double>(now.total) * flat_share_);  // To even, as Python rounds.
    return now.done < start ? initial : after(initial, now.done - start, now.total - start);
  }

 private:
  double flat_share_;
};

/// Ends early, and then stays below its floor.
class CosineAnnealingCooldown final : public CosineAnnealing {
 public:
  explicit CosineAnnealingCooldown(const Config& config)
      : CosineAnnealing(config),
        ratio_(read_at_least_0(config, "cool_down_ratio", 0.1)),
        length_(config.get("cool_down_time", 10)) {
    config.require(length_ >= 0, "cool_down_time", "must not be negative");
  }

  double rate(double initial, const ScheduleContext& now) const override {
    const int64_t end = now.total - length_;
    return now.done > end ? after(initial, 1, 1) * ratio_ : after(initial, now.done, end);
  }

 private:
  double ratio_;
  int length_;
};

/// Its cosine peaks where the warm-up ends, and a linear warm-up starts from 0.
class StepFixCosineAnnealing final : public CosineAnnealing {
 public:
  using CosineAnnealing::CosineAnnealing;

  double rate(double initial, const ScheduleContext& now) const override {
    const int64_t shift = now.warmup.iters / (now.by_epoch ? now.epoch_length : 1);
    return after(initial, now.done - shift, now.total - shift);
  }

  double warm_rate(double initial, const ScheduleContext& now) const override {
    Warmup warmup = now.warmup;
    if (warmup.shape == Warmup::Shape::linear) warmup.ratio = 0;
    return rate(initial, now) * warmup.factor(now.iter);
  }
};

/// Its warm-up moves only when an epoch begins.
class CosineAnnealingWarmupByEpoch final : public CosineAnnealing {
 public:
  using CosineAnnealing::CosineAnnealing;

  double warm_rate(double initial, const ScheduleContext& now) const override {
    ScheduleContext held = now;
    held.iter -= now.iter % now.epoch_length;
    if (!now.by_epoch) held.done = held.iter;
    return CosineAnnealing::warm_rate(initial, held);
  }
};

/// A quadratic warm-up, a cosine, and some last epochs at the floor.
class Yolox final : public CosineAnnealing {
 public:
  explicit Yolox(const Config& config) : CosineAnnealing(config), last_epochs_(config.get<int>("num_last_epochs")) {}

  double rate(double initial, const ScheduleContext& now) const override {
    const int64_t end = now.total - last_epochs_ * now.epoch_length;
    if (now.done + 1 >= end) return after(initial, 1, 1);
    return after(initial, now.done + 1 - now.warmup.iters, end - now.warmup.iters);
  }

  double warm_rate(double initial, const ScheduleContext& now) const override {
    return initial * now.warmup.ratio * std::pow(ratio_of(now.iter + 1, now.warmup.iters), 2);
  }

 private:
  int last_epochs_;
};

class CosineRestart final : public Schedule {
 public:
  explicit CosineRestart(const Config& config) : floor_(config, "min_lr"), restarts_(config) {}

  double rate(double initial, const ScheduleContext& now) const override {
    const auto [period, offset, weight] = restarts_.locate(now.done);
    const double floor = floor_.of(initial);
    return period == 0 ? floor : floor + weight * (initial - floor) * half_cosine(ratio_of(offset, period));
  }

  std::optional<SharedValue> shared_value() const override { return floor_.shared(); }

 private:
  Floor floor_;
  Restarts restarts_;
};

/// Goes to a first multiple of the initial value and on to a second, several times. The first shrinks towards 1.
template <Of kQuantity>
class Cyclic final : public Schedule {
 public:
  explicit Cyclic(const Config& config)
      : targets_(
            config.get("target_ratio", kQuantity == Of::lr ? std::vector{10.0, 1e-4} : std::vector{0.85 / 0.95, 1.0})),
        cycles_(config.get("cyclic_times", 1)),
        rising_share_(read_fraction(config, "step_ratio_up", 0.4)),
        curve_(read_curve(config)),
        gamma_(read_fraction(config, "gamma", 1)) {
    if (targets_.size() == 1) targets_.push_back(targets_.front() / 1e5);
    config.require(targets_.size() == 2 && std::ranges::min(targets_) >= 0, "target_ratio",
                   "must be one or two ratios");
    config.require(cycles_ >= 1, "cyclic_times", "must be at least 1");
  }

  bool needs_iterations() const override { return true; }

  double rate(double initial, const ScheduleContext& now) const override {
    const int64_t length = std::max<int64_t>(now.total / cycles_, 1);
    const auto rise = static_cast<int64_t>(rising_share_ * static_cast<double>(length));
    const int64_t cycle = now.done / length;
    const int64_t offset = now.done % length;
    const auto shrunk = [&](double ratio) { return 1 + (ratio - 1) * std::pow(gamma_, cycle); };
    if (offset < rise) return initial * interpolate(curve_, 1, shrunk(targets_[0]), ratio_of(offset, rise));
    // Without a rise, upstream shrinks the second ratio instead.
    if (rise == 0) return initial * interpolate(curve_, targets_[0], shrunk(targets_[1]), ratio_of(offset, length));
    return initial * interpolate(curve_, shrunk(targets_[0]), targets_[1], ratio_of(offset - rise, length - rise));
  }

 private:
  std::vector<double> targets_;
  int cycles_;
  double rising_share_;
  Curve curve_;
  double gamma_;
};

class OneCycleRate final : public Schedule {
 public:
  explicit OneCycleRate(const Config& config) : cycle_(config, "max_lr") {}

  bool needs_iterations() const override { return true; }
  double rate(double /*initial*/, const ScheduleContext& now) const override {
    return cycle_.at(now.done, now.total, 1, now.group, now.groups);
  }
  std::optional<SharedValue> shared_value() const override { return cycle_.peak().shared(); }

 private:
  RateCycle cycle_;
};

class OneCycleMomentum final : public Schedule {
 public:
  explicit OneCycleMomentum(const Config& config)
      : cycle_(config), low_(config, "base_momentum", 0.85), high_(config, "max_momentum", 0.95) {}

  bool needs_iterations() const override { return true; }
  double rate(double /*initial*/, const ScheduleContext& now) const override {
    const double high = high_.of(now.group, now.groups);
    return cycle_.at(now.done, now.total, high, low_.of(now.group, now.groups), high);
  }
  std::optional<SharedValue> shared_value() const override { return high_.shared(); }

 private:
  Cycle cycle_;
  PerGroup low_;
  PerGroup high_;
};

template <Of kQuantity>
void add_shared(Registry<Schedule>& registry) {
  registry.add<Step<kQuantity>>("Step");
  registry.add<Annealing<Curve::cosine, kQuantity>>("CosineAnnealing");
  registry.add<Annealing<Curve::line, kQuantity>>("LinearAnnealing");
  registry.add<Cyclic<kQuantity>>("Cyclic");
}

}  // namespace

void add_schedules(Registries& registries) {
  Registry<Schedule>& rates = registries.schedules;
  rates.add<Fixed>("Fixed");
  add_shared<Of::lr>(rates);
  rates.add<Exp>("Exp");
  rates.add<Inv>("Inv");
  rates.add<Poly>("Poly");
  rates.add<OneCycleRate>("OneCycle");
  rates.add<CosineRestart>("CosineRestart");
  rates.add<FlatCosineAnnealing>("FlatCosineAnnealing");
  rates.add<CosineAnnealingCooldown>("CosineAnnealingCooldown");
  rates.add<StepFixCosineAnnealing>("StepFixCosineAnnealing");
  rates.add<CosineAnnealingWarmupByEpoch>("CosineAnnealingWarmupByEpoch");
  rates.add<Yolox>("YOLOX");
  add_shared<Of::momentum>(registries.momentum_schedules);
  registries.momentum_schedules.add<OneCycleMomentum>("OneCycle");
  add_param_schedulers(registries.param_schedulers);
}

}  // namespace hookline
