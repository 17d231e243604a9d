// The range test (Smith, 2017): the rate grows by a factor with each update, until the loss explodes.

#include <hookline/tools/cli/find_lr.h>

#include <cmath>
#include <iostream>

#include <hookline/formats/atomic_file.h>
#include <hookline/optim/optimizer.h>
#include <hookline/recipe/plan.h>
#include <hookline/runner/hook.h>
#include <hookline/tools/cli/charts.h>

namespace hookline {
namespace {

class LrSweepHook final : public Hook {
 public:
  explicit LrSweepHook(const LrSweep& sweep) : sweep_(sweep) {}

  /// The groups keep their ratios to the config's rate, the first optimizer's.
  void before_run(Runner& runner) override {
    const double base = runner.optimizers().begin()->second->defaults().at("lr").real();
    if (base <= 0)
      throw ConfigError("the optimizer's lr is 0, and the groups' rates are multiples of it; set any other");
    for (const std::string& name : runner.optimizers().keys()) {
      for (double& rate : ratios_.set(name, runner.current_lr(name))) rate /= base;
    }
  }

  void before_train_iter(Runner& runner) override {
    for (auto [name, rates] : ratios_) {
      for (double& each : rates) each *= rate();
      runner.set_lr(rates, name);
    }
  }

  void before_backward(Runner& runner) override { losses_.push_back(runner.loss()); }

  void after_optimizer_step(Runner& runner) override {
    const auto count = static_cast<double>(losses_.size());
    const double loss = std::reduce(losses_.begin(), losses_.end()) / count;
    losses_.clear();
    if (runner.last_update().skipped() && std::isfinite(loss)) return;  // The loss scale is coming down.
    // A few batches may be broken, but not several in a row.
    if (!std::isfinite(loss))
      return runner.last_update().skipped_in_a_row < 3 ? void() : runner.request_stop("the loss is not finite");
    points.emplace_back(rate(), loss);
    if (points.size() % 10 == 0)
      std::cerr << concat("Update ", points.size(), '/', sweep_.updates, ": lr ", points.back().first, ", loss ", loss,
                          '\n');
    smoothed_ = points.size() == 1 ? loss : std::lerp(smoothed_, loss, 0.1);
    lowest_ = std::min(lowest_, smoothed_);
    if (smoothed_ > lowest_ + 4 * std::abs(points.front().second)) runner.request_stop("the loss has exploded");
    if (std::ssize(points) == sweep_.updates) runner.request_stop("the sweep is done");
  }

  std::vector<std::pair<double, double>> points;

 private:
  double rate() const {
    return sweep_.min_lr * std::pow(sweep_.max_lr / sweep_.min_lr,
                                    static_cast<double>(points.size()) / static_cast<double>(sweep_.updates - 1));
  }

  LrSweep sweep_;
  OrderedMap<std::vector<double>> ratios_;
  std::vector<double> losses_;
  double smoothed_ = 0;
  double lowest_ = INFINITY;
};

/// By a centred mean, which does not lag as a running one would. The points are at the rates' logarithms.
std::vector<Point> smoothed_curve(const std::vector<std::pair<double, double>>& points, int64_t reach) {
  std::vector<Point> curve;
  for (int64_t i = 0; i < std::ssize(points); ++i) {
    const int64_t first = std::max<int64_t>(i - reach, 0);
    const int64_t end = std::min(i + reach + 1, std::ssize(points));
    double sum = 0;
    for (int64_t j = first; j < end; ++j) sum += points[j].second;
    curve.push_back({std::log10(points[i].first), sum / static_cast<double>(end - first)});
  }
  return curve;
}

}  // namespace

std::vector<std::pair<double, double>> Recipe::sweep_lr(const LrSweep& sweep) {
  constexpr int64_t kMostItersAnUpdate = 4096;
  if (!(sweep.min_lr > 0 && sweep.max_lr > sweep.min_lr) || sweep.updates < 2)
    throw ConfigError("--min-lr must be above 0, and --max-lr above that");
  Plan& plan = *plan_;
  std::erase_if(plan.hooks, [](const Plan::PlannedHook& hook) { return !hook.id.starts_with("OptimizerHook"); });
  if (plan.hooks.empty()) throw ConfigError("optimizer_config: a sweep needs it for its updates; set it to {}");
  plan.loaders.resize(1);
  plan.workflow = {{Mode::train, 1, plan.loaders.front()}};
  plan.runner.length = RunLength::iters(sweep.updates * kMostItersAnUpdate);
  plan.runner.work_dir.clear();
  plan.auto_resumes = false;
  plan.resume_from.clear();
  const auto hook = std::make_shared<LrSweepHook>(sweep);
  if (train([&](Runner& runner) { runner.register_hook(hook, Priority(Priority::LOWEST)); }) != 0)
    throw Error("the sweep was interrupted");
  return hook->points;
}

double find_lr(Recipe& recipe, const LrSweep& sweep, const std::filesystem::path& output) {
  if (output.extension() != ".svg")
    throw ConfigError(output.string() + ": the curve is an SVG; give -o a name that ends in .svg");
  AtomicFile file(output);
  std::vector<Point> curve = smoothed_curve(recipe.sweep_lr(sweep), sweep.updates / 40);
  if (curve.empty()) throw Error("the loss is not finite from the start; check the data");
  const Point first = curve.front();
  const bool has_exploded =
      std::ssize(curve) < sweep.updates || curve.back().value > first.value + std::abs(first.value) / 2;
  const Point lowest = std::ranges::min(curve, {}, &Point::value);
  // Where the loss is lowest, the rate is too high already.
  const double suggested = lowest.iteration - 1;
  for (Point& point : curve) point.value = std::min(point.value, first.value + std::abs(first.value));
  const TrainingLog log{{{"loss", curve}, {"suggested", {{std::max(suggested, first.iteration), 0}}}}};
  file.write(
      svg_of(kPanelWidth, kPanelHeight, draw_panel("loss", {log}, {"learning rate", /*has_log_x=*/true, "suggested"})));
  file.commit();
  if (suggested < first.iteration || lowest.value > first.value - 0.02 * std::abs(first.value))
    throw Error(concat("the loss does not fall in this range, as ", output.string(), " shows; try ",
                       has_exploded ? "a lower --min-lr" : "a higher --max-lr", ", or more --updates"));
  if (lowest.iteration == curve.back().iteration)
    log_warning("The loss is still falling at the end; try a higher --max-lr");
  return std::pow(10, suggested);
}

}  // namespace hookline
