// FullyShardedDataParallel: when each unit is gathered, reduced and freed.
//
// A forward pass is recorded as a list of visits, each a stretch of autograd nodes during which the same units are
// open. Autograd runs nodes from the newest to the oldest, so the backward pass goes through that list in reverse.
// Every collective follows from the list alone, and a block that a rank skips is visited all the same, so the
// ranks stay in step even if their graphs differ.

#include <unordered_set>

#include <ATen/SequenceNumber.h>
#include <torch/csrc/autograd/function.h>

#include <hookline/core/text.h>
#include <hookline/parallel/block_layout.h>
#include <hookline/parallel/gradient_hooks.h>
#include <hookline/parallel/sharded_unit.h>
#include <hookline/parallel/strategies.h>

namespace hookline {
namespace {

namespace autograd = torch::autograd;
using Units = std::vector<ShardedUnit*>;

struct Visit {
  uint64_t first_node;
  /// The root first, and the innermost block last.
  Units open;
  /// Whether the pass has not used the innermost before, so that its gradients are complete when this visit is undone.
  bool is_first;
};

using Visits = std::vector<Visit>;

bool has(const Units& units, const ShardedUnit* unit) { return std::ranges::find(units, unit) != units.end(); }

class PreHook final : public autograd::FunctionPreHook {
 public:
  explicit PreHook(std::function<void()> action) : action_(std::move(action)) {}

  autograd::variable_list operator()(const autograd::variable_list& gradients) override {
    action_();
    return gradients;
  }

 private:
  std::function<void()> action_;
};

class Fsdp final : public Strategy, public std::enable_shared_from_this<Fsdp> {
 public:
  Fsdp(const World& world, const torch::nn::Module& model, const std::vector<Parameter*>& parameters,
       const ParallelOptions& options)
      : options_(options), hooks_(parameters, [this](size_t /*index*/) { on_gradient(); }) {
    const BlockLayout layout(model, parameters);
    blocks_ = layout.blocks;
    units_.reserve(layout.members.size());
    const std::shared_ptr<SharedMemory> shared_memory = SharedMemory::open(world, parameters);
    for (const std::vector<Parameter*>& own : layout.members) units_.emplace_back(world, own, options, shared_memory);
    for (size_t i = 0; i < blocks_.size(); ++i) {
      blocks_[i]->on_enter = [this, i] { enter(i + 1); };
      blocks_[i]->on_leave = [this] { leave(); };
      blocks_[i]->gather_all = [this] { gather_parameters(); };
    }
  }

  Fsdp(const Fsdp&) = delete;
  Fsdp& operator=(const Fsdp&) = delete;

  ~Fsdp() override {
    for (const std::shared_ptr<Block>& block : blocks_) block->on_enter = block->on_leave = block->gather_all = nullptr;
  }

  std::string describe() const override {
    return concat("FSDP (", options_.sharding == Sharding::full ? "FULL_SHARD" : "SHARD_GRAD_OP",
                  options_.cpu_offload ? ", offloaded" : "", ") over ", std::max<size_t>(blocks_.size(), 1),
                  blocks_.size() > 1 ? " blocks" : " block");
  }

  void gather_parameters() override {
    if (!recording_) {
      release_parameters();  // The shards may have changed since they were gathered.
      hooks_.refresh();
    }
    is_pinned_ = true;
    if (recording_) visit_until(units_.size());  // So that no unit is reduced before what follows is undone.
    for (ShardedUnit& unit : units_) unit.gather();
  }

  void release_parameters() override {
    is_pinned_ = false;
    for (ShardedUnit& unit : units_) unit.release();
  }

  void abandon_pass() override {
    recording_ = undoing_ = nullptr;
    is_in_backward_ = false;
    reducing_ = nullptr;
    for (ShardedUnit& unit : units_) unit.abandon_reduction();
    release_parameters();
  }

  void before_forward() override {
    release_parameters();
    hooks_.refresh();
    recording_ = std::make_shared<Visits>();
    if (c10::GradMode::is_enabled()) latest_ = recording_;
    open_.clear();
    next_unit_ = 0;
    open(0);
  }

  void after_forward() override {
    visit_until(units_.size());
    recording_.reset();
    if (!c10::GradMode::is_enabled()) release_parameters();
  }

  void expect_backward(const std::vector<at::Tensor>& outputs) override {
    std::vector<autograd::Node*> pending;
    for (const at::Tensor& output : outputs) {
      if (latest_ && output.defined()) pending.push_back(output.grad_fn().get());
    }
    std::unordered_set<const autograd::Node*> seen;
    while (!pending.empty()) {
      autograd::Node* node = pending.back();
      pending.pop_back();
      if (node == nullptr || node->next_edges().empty() || !seen.insert(node).second) continue;
      const auto later = std::ranges::upper_bound(*latest_, node->sequence_nr(), {}, &Visit::first_node);
      if (later == latest_->begin()) continue;  // It belongs to an earlier forward pass.
      node->add_pre_hook(std::make_unique<PreHook>(
          [weak = weak_from_this(), visits = latest_, visit = static_cast<size_t>(later - latest_->begin() - 1)] {
            if (const std::shared_ptr<Fsdp> self = weak.lock()) self->undo_until(visits, visit);
          }));
      for (const autograd::Edge& edge : node->next_edges()) pending.push_back(edge.function.get());
    }
  }

 private:
  bool frees_early() const {
    return !is_pinned_ && (options_.sharding == Sharding::full || !c10::GradMode::is_enabled());
  }

  // The forward pass.

  void enter(size_t unit) {
    if (is_in_backward_) {  // Activation checkpointing runs blocks again, perhaps ahead of their visit.
      const c10::NoGradGuard no_grad;
      const std::scoped_lock lock(mutex_);
      return units_[unit].gather();
    }
    if (!recording_) return;
    visit_until(unit);
    open(unit);
  }

  void visit_until(size_t unit) {
    while (next_unit_ < unit) {
      open(next_unit_);
      leave();
    }
  }

  void open(size_t unit) {
    const bool is_first = unit == next_unit_;
    next_unit_ += is_first ? 1 : 0;
    units_[unit].start_gathering();
    if (next_unit_ < units_.size()) units_[next_unit_].start_gathering();
    units_[unit].gather();
    open_.push_back(&units_[unit]);
    recording_->push_back({at::sequence_number::peek(), open_, is_first});
  }

  void leave() {
    if (!recording_) return;
    ShardedUnit* unit = open_.back();
    open_.pop_back();
    if (!has(open_, unit) && frees_early()) unit->release();
    recording_->push_back({at::sequence_number::peek(), open_, false});
  }

  // The backward pass. Its nodes may run on one thread for each device.

  /// For a graph that a hook has built from the full parameters, and that has none of our nodes.
  void on_gradient() {
    const std::scoped_lock lock(mutex_);
    if (!is_in_backward_) begin_backward();
  }

  void begin_backward() {
    is_in_backward_ = true;
    after_backward([this] {
      const c10::NoGradGuard no_grad;
      const std::scoped_lock lock(mutex_);
      if (undoing_) {
        finish_undoing();
      } else {
        for (ShardedUnit& unit : units_) reduce(unit);
      }
      if (reducing_ != nullptr) std::exchange(reducing_, nullptr)->finish_reducing();
      for (ShardedUnit& unit : units_) unit.take_offloaded_gradients();  // The first came last, so this waits once.
      is_in_backward_ = false;
      release_parameters();
    });
  }

  void undo_until(const std::shared_ptr<Visits>& visits, size_t visit) {
    const c10::NoGradGuard no_grad;
    const std::scoped_lock lock(mutex_);
    if (!is_in_backward_) begin_backward();
    if (undoing_ != visits) {
      if (undoing_) finish_undoing();
      undoing_ = visits;
      position_ = visits->size() - 1;
      prepare_visit();
    }
    while (position_ > visit) step_back();
  }

  void finish_undoing() {
    while (position_ > 0) step_back();
    reduce(units_.front());
    undoing_.reset();
  }

  void step_back() {
    const Visit& done = (*undoing_)[position_--];
    ShardedUnit& unit = *done.open.back();
    const bool keeps_it = is_pinned_ || (options_.sharding != Sharding::full && !done.is_first);
    if (!keeps_it && !has((*undoing_)[position_].open, &unit)) unit.release();
    if (done.is_first) reduce(unit);
    prepare_visit();
  }

  /// Gathers what the current visit needs, and starts on the next unit after those.
  void prepare_visit() {
    const Units& needed = (*undoing_)[position_].open;
    for (ShardedUnit* unit : needed) unit->start_gathering();
    for (size_t earlier = position_; earlier-- > 0;) {
      ShardedUnit* next = (*undoing_)[earlier].open.back();
      if (has(needed, next)) continue;
      next->start_gathering();
      break;
    }
    for (ShardedUnit* unit : needed) unit->gather();
  }

  /// One reduction is in flight at a time, which bounds the memory for full gradients.
  void reduce(ShardedUnit& unit) {
    if (reducing_ != nullptr) reducing_->finish_reducing();
    reducing_ = &unit;
    unit.start_reducing();
  }

  ParallelOptions options_;
  std::vector<std::shared_ptr<Block>> blocks_;
  /// The root, then one for each block.
  std::vector<ShardedUnit> units_;
  bool is_pinned_ = false;

  /// Of the forward pass in progress, and of the last one that built a graph.
  std::shared_ptr<Visits> recording_;
  std::shared_ptr<Visits> latest_;
  Units open_;
  size_t next_unit_ = 0;

  std::mutex mutex_;
  bool is_in_backward_ = false;
  std::shared_ptr<Visits> undoing_;
  size_t position_ = 0;
  ShardedUnit* reducing_ = nullptr;
  GradientHooks hooks_;
};

}  // namespace

std::shared_ptr<Strategy> make_fsdp(const World& world, const torch::nn::Module& model,
                                    const std::vector<Parameter*>& parameters, const ParallelOptions& options) {
  return std::make_shared<Fsdp>(world, model, parameters, options);
}

}  // namespace hookline
