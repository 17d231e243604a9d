// DistributedDataParallel on c10d::Reducer, whose interface changes between releases and so stays in this file.

#include <torch/csrc/distributed/c10d/reducer.hpp>

#include <hookline/core/error.h>
#include <hookline/core/log.h>
#include <hookline/parallel/gradient_hooks.h>
#include <hookline/parallel/groups.h>
#include <hookline/parallel/shards.h>
#include <hookline/parallel/shared_memory.h>
#include <hookline/parallel/strategies.h>

namespace hookline {
namespace {

constexpr double kMegabyte = 1 << 20;

/// The Reducer advises against looking for unused parameters when it finds none. We ask it to for another reason.
class IgnoreWarnings final : public c10::WarningHandler {
 public:
  void process(const c10::Warning& /*warning*/) override {}
};

/// Puts the buckets off until the backward pass is over. Shared memory needs the cores that the pass does, so there is
/// nothing to overlap, and the ranks wait for each other only once.
class SharedMemoryHook final : public c10d::CommHookInterface {
 public:
  explicit SharedMemoryHook(std::shared_ptr<SharedMemory> memory) : memory_(std::move(memory)) {}

  c10::intrusive_ptr<c10::ivalue::Future> runHook(c10d::GradBucket& bucket) override {
    return waiting_.emplace_back(bucket.getBuffer(), c10::make_intrusive<c10::ivalue::Future>(c10::TensorType::get()))
        .second;
  }

  at::Tensor parseHookResult(const c10::IValue& result) override { return result.toTensor(); }

  void reduce_buckets() {
    for (const auto& [gradients, future] : std::exchange(waiting_, {})) {
      memory_->all_reduce(gradients);
      future->markCompleted(gradients);
    }
  }

 private:
  std::shared_ptr<SharedMemory> memory_;
  std::vector<std::pair<at::Tensor, c10::intrusive_ptr<c10::ivalue::Future>>> waiting_;
};

/// The Reducer is given proxies in place of the parameters, and we tell it when each is ready. So it reduces what the
/// parameter table holds, be that a sparse gradient made dense or an fp32 sum of half-precision ones.
class Ddp final : public Strategy {
 public:
  Ddp(const World& world, std::vector<Parameter*> parameters, const ParallelOptions& options)
      : world_(world),
        options_(options),
        shared_memory_(SharedMemory::open(world, parameters)),
        hooks_(std::move(parameters), [this](size_t index) { on_gradient(index); }) {}

  std::string describe() const override { return concat("DDP with buckets of ", options_.bucket_mb, " MB"); }
  void defer_reduction(bool on) override { is_deferred_ = on; }

  bool set_bucket_size(double megabytes) override {
    options_.bucket_mb = megabytes;
    return true;
  }

  void before_forward() override {
    if (c10::GradMode::is_enabled() && (hooks_.refresh() || !reducer_)) build_reducer();
  }

 private:
  void build_reducer() {
    comm_hook_ = nullptr;
    reducer_.reset();
    proxies_.clear();
    uses_of_proxies_.clear();
    std::unordered_map<size_t, std::string> names;
    for (const Parameter* parameter : hooks_.trainable()) {
      names[proxies_.size()] = parameter->name;
      proxies_.push_back(
          storage_free_like(parameter->value, parameter->wide_type(), "a proxy has no data").set_requires_grad(true));
      uses_of_proxies_.push_back(proxies_.back().alias());
    }
    if (proxies_.empty()) return;
    // Gradients come roughly in reverse order, and the bucket that nothing can overlap is the small one.
    const auto cap = static_cast<int64_t>(std::min(options_.bucket_mb, kMegabyte) * kMegabyte);
    const int64_t first_cap = std::min<int64_t>(cap, c10d::kDefaultFirstBucketBytes);
    auto [buckets, limits] =
        c10d::compute_bucket_assignment_by_size(proxies_, {static_cast<size_t>(first_cap), static_cast<size_t>(cap)});
    std::ranges::reverse(buckets);
    // Looking for unused parameters leaves a gradient undefined if no rank has one. It also keeps the buckets as they
    // are, and with them the order of each sum, which an exact resume needs.
    reducer_ = std::make_unique<c10d::Reducer>(
        proxies_, std::move(buckets), world_.groups().both, std::vector<bool>(proxies_.size()), cap,
        /*find_unused_parameters=*/true, /*gradient_as_bucket_view=*/true, std::move(names), first_cap,
        /*skip_all_reduce_unused_params=*/false, /*use_python_reducer=*/false, std::vector<int64_t>{});
    if (!shared_memory_) return;
    auto hook = std::make_unique<SharedMemoryHook>(shared_memory_);
    comm_hook_ = hook.get();
    reducer_->register_comm_hook(std::move(hook));
  }

  void on_gradient(size_t index) {
    if (is_deferred_) return;
    if (is_ready_.empty()) begin_reduction();
    hand_over(index);
  }

  void begin_reduction() {
    IgnoreWarnings ignore;
    const c10::WarningUtils::WarningHandlerGuard quiet(&ignore);
    reducer_->prepare_for_forward();
    reducer_->prepare_for_backward(uses_of_proxies_);
    is_ready_.assign(proxies_.size(), false);
    after_backward([this] {
      for (size_t i = 0; i < proxies_.size(); ++i) {
        if (!is_ready_[i]) hand_over(i);
      }
      if (comm_hook_ != nullptr) comm_hook_->reduce_buckets();
      after_backward([this] { take_back(); });  // Now after the Reducer's own, which waits for the buckets.
    });
    // At once, so that their buckets do not hold up the rest.
    std::vector<std::string> unused;
    for (size_t i = 0; i < proxies_.size(); ++i) {
      if (hooks_.is_in_graph(i)) continue;
      unused.push_back(hooks_.trainable()[i]->name);
      hand_over(i);
    }
    if (unused.empty() || std::exchange(options_.find_unused_parameters, true)) return;
    log_warning("The loss does not depend on ", join(unused, ", ", 8),
                "; if that is meant, set find_unused_parameters");
  }

  void hand_over(size_t index) {
    Parameter& parameter = *hooks_.trainable()[index];
    if (is_ready_[index])
      throw Error(parameter.name + " got two gradients in one backward pass; do not nest backward passes");
    is_ready_[index] = true;
    parameter.accumulate_grad(/*in_fp32=*/true);
    proxies_[index].mutable_grad() = parameter.grad();
    parameter.clear_grad();
    reducer_->autograd_hook(index);
  }

  void take_back() {
    is_ready_.clear();
    for (size_t i = 0; i < proxies_.size(); ++i) {
      Parameter& parameter = *hooks_.trainable()[i];
      (parameter.is_half() ? parameter.wide_grad : parameter.value.mutable_grad()) =
          std::exchange(proxies_[i].mutable_grad(), {});
    }
  }

  const World& world_;
  ParallelOptions options_;
  std::shared_ptr<SharedMemory> shared_memory_;
  /// The Reducer owns it.
  SharedMemoryHook* comm_hook_ = nullptr;
  bool is_deferred_ = false;
  std::vector<at::Tensor> proxies_;
  /// A graph in which the Reducer finds every proxy used.
  std::vector<at::Tensor> uses_of_proxies_;
  /// Empty outside a reduction.
  std::vector<bool> is_ready_;
  std::unique_ptr<c10d::Reducer> reducer_;
  GradientHooks hooks_;
};

}  // namespace

std::shared_ptr<Strategy> make_ddp(const World& world, std::vector<Parameter*> parameters,
                                   const ParallelOptions& options) {
  return std::make_shared<Ddp>(world, std::move(parameters), options);
}

}  // namespace hookline
