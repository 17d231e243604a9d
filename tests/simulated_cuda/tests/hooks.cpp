// What the tests of the simulated GPU do inside a job's ranks.

#include <fstream>

#include <hookline/core/json.h>
#include <hookline/runner/hook.h>
#include <hookline/tests/simulated_cuda/simulated_cuda.h>

namespace {

using namespace hookline;

/// Writes a line for each batch, be it of training or of validation.
class CountsDeviceWork : public Hook {
  Priority default_priority() const override { return Priority::LOWEST; }
  void before_run(Runner& runner) override { file_.open(runner.work_dir() / concat("counts", runner.rank())); }

  void after_iter(Runner& runner) override {
    const simulated::Counts counts = simulated::take_counts();
    file_ << to_json(Dict{{"operators", counts.operators},
                          {"waits", counts.waits},
                          {"uploads", counts.uploads},
                          {"uploads_on_other_streams", counts.uploads_on_other_streams},
                          {"downloads", counts.downloads},
                          {"collectives", runner.world().collectives_started() - collectives_}})
          << '\n'
          << std::flush;
    collectives_ = runner.world().collectives_started();
  }
  void after_val_iter(Runner& runner) override { after_iter(runner); }

  std::ofstream file_;
  uint64_t collectives_ = 0;
};

/// From an iteration on, the last rank has only a part of the memory that it used beyond its weights and state.
class TakesMemoryAway : public Hook {
 public:
  explicit TakesMemoryAway(const Config& config) : iter_(config.get<int>("iter")), left_(config.get<double>("left")) {}

  void before_train_iter(Runner& runner) override {
    const int64_t at_rest = simulated::allocated_memory();
    const auto working = static_cast<double>(simulated::take_peak_memory() - at_rest);
    if (runner.iter() == iter_ && runner.rank() == runner.world_size() - 1)
      simulated::limit_memory(at_rest + std::llround(left_ * working));
  }

 private:
  int iter_;
  double left_;
};

/// Gloo would take each of these, or say what is wrong.
class BreaksNcclsRules : public Hook {
 public:
  explicit BreaksNcclsRules(const Config& config) : how_(config.choice("how", {"type", "size", "order"})) {}

  void before_run(Runner& runner) override {
    const at::Tensor tensor = at::ones({how_ == "size" ? 1 + runner.rank() : 1},
                                       at::device(runner.device()).dtype(how_ == "type" ? at::kShort : at::kFloat));
    how_ == "order" && runner.rank() == 0 ? runner.world().broadcast({tensor}) : runner.world().all_reduce(tensor);
  }

 private:
  std::string how_;
};

}  // namespace

HOOKLINE_PLUGIN(registry) {
  registry.hooks.add<CountsDeviceWork>("CountsDeviceWork");
  registry.hooks.add<TakesMemoryAway>("TakesMemoryAway");
  registry.hooks.add<BreaksNcclsRules>("BreaksNcclsRules");
}
