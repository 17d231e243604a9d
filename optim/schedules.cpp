#include <algorithm>
#include <cmath>
#include <numbers>

#include <hookline/optim/builtins.h>
#include <hookline/optim/schedule.h>

namespace hookline {
namespace {

double fraction(int64_t done, int64_t total) { return static_cast<double>(done) / static_cast<double>(total); }

class Fixed final : public Schedule {
 public:
  double rate(double initial, int64_t /*done*/, int64_t /*total*/) const override { return initial; }
};

/// Multiplies by `gamma` at each of a list of steps, or every so many steps.
class Step final : public Schedule {
 public:
  explicit Step(const Config& config)
      : steps_(config.get<std::vector<int64_t>>("step")),
        is_periodic_(config.get<Config>("step").kind() != Value::Kind::list),
        gamma_(config.get("gamma", 0.1)),
        floor_(config.get_optional<double>("min_lr").value_or(0)) {
    config.require(std::ranges::all_of(steps_, [](int64_t step) { return step > 0; }), "step", "must be above 0");
    config.require(gamma_ >= 0, "gamma", "must not be negative");
  }

  double rate(double initial, int64_t done, int64_t /*total*/) const override {
    const auto next = std::ranges::find_if(steps_, [&](int64_t step) { return done < step; });
    const int64_t decays = is_periodic_ ? done / steps_.front() : next - steps_.begin();
    return std::max(initial * std::pow(gamma_, decays), floor_);
  }

 private:
  std::vector<int64_t> steps_;
  bool is_periodic_;
  double gamma_;
  double floor_;
};

class CosineAnnealing final : public Schedule {
 public:
  explicit CosineAnnealing(const Config& config)
      : floor_(config.get_optional<double>("min_lr")), floor_ratio_(config.get_optional<double>("min_lr_ratio")) {
    config.require(floor_.has_value() != floor_ratio_.has_value(), "min_lr", "give either min_lr or min_lr_ratio");
    config.require(floor_.value_or(0) >= 0, "min_lr", "must not be negative");
    config.require(floor_ratio_.value_or(0) >= 0, "min_lr_ratio", "must not be negative");
  }

  double rate(double initial, int64_t done, int64_t total) const override {
    const double last = floor_.value_or(initial * floor_ratio_.value_or(0));
    return last + 0.5 * (initial - last) * (std::cos(std::numbers::pi * fraction(done, total)) + 1);
  }

 private:
  std::optional<double> floor_;
  std::optional<double> floor_ratio_;
};

class Poly final : public Schedule {
 public:
  explicit Poly(const Config& config) : power_(config.get("power", 1.0)), floor_(config.get("min_lr", 0.0)) {
    config.require(floor_ >= 0, "min_lr", "must not be negative");
  }

  double rate(double initial, int64_t done, int64_t total) const override {
    return floor_ + (initial - floor_) * std::pow(std::max(0.0, 1 - fraction(done, total)), power_);
  }

 private:
  double power_;
  double floor_;
};

}  // namespace

void add_schedules(Registry<Schedule>& registry) {
  registry.add<Fixed>("Fixed");
  registry.add<Step>("Step");
  registry.add<CosineAnnealing>("CosineAnnealing");
  registry.add<Poly>("Poly");
}

}  // namespace hookline
