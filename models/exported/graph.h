#pragma once

#include <hookline/core/batch.h>
#include <hookline/core/block.h>
#include <hookline/core/value.h>
#include <hookline/models/exported/operators.h>

namespace hookline {

/// One exported program as a list of calls, whose values live in numbered slots. `graph_reader.cpp` makes it.
struct Graph {
  using Slot = size_t;

  /// A constant, what a slot holds, or a list of those.
  struct Argument {
    enum class Kind : uint8_t { constant, slot, list, device, momentum };

    Kind kind = Kind::constant;
    c10::IValue constant = {};
    Slot slot = 0;
    /// A number in the slot stands for a tensor.
    bool wraps_number = false;
    std::vector<Argument> items = {};
    c10::TypePtr item_type = nullptr;
    /// That of a BatchNorm module, which a hook may change.
    const std::optional<double>* momentum = nullptr;
  };

  struct Result {
    bool is_list;
    std::vector<Slot> slots;
  };

  /// What a `torch.no_grad` or `torch.autocast` around a call has set.
  struct Modes {
    std::optional<bool> has_gradients;
    std::optional<bool> autocasts;
    c10::ScalarType autocast_type = at::kBFloat16;
    bool caches_casts = false;
  };

  struct Step {
    Operator op;
    std::vector<Argument> arguments;
    std::vector<Result> results;
    Modes modes;
    /// The operator and the module that it is in, for errors.
    std::string place;
    /// Whether it is the last of an outermost `torch.autocast` region.
    bool ends_autocast = false;
    /// The slots that no later step reads.
    std::vector<Slot> last_uses = {};
    /// The blocks whose parameters this step is the first to use, each with the last step that does.
    std::vector<std::pair<const Block*, size_t>> opens = {};
  };

  struct Input {
    std::string name;
    Slot slot;
    c10::ScalarType type;
    /// -1 where any size will do.
    std::vector<int64_t> sizes;
  };

  /// A parameter, a buffer or a constant.
  struct State {
    Slot slot;
    at::Tensor tensor;
    /// Null unless it is a parameter of one block.
    const Block* block = nullptr;
  };

  /// Fills in `last_uses` and `opens`.
  void plan();
  /// That of the inputs, where it runs.
  c10::Device device_of(const Batch& batch) const;
  /// The outputs, in order.
  std::vector<at::Tensor> run(const Batch& batch) const;

  size_t slots = 0;
  std::vector<Input> inputs;
  std::vector<State> state;
  std::vector<Step> steps;
  std::vector<Slot> outputs;
};

/// What a graph's reader needs to know of the model's tensors.
struct GraphBindings {
  /// By the name that the program has for it.
  std::function<Graph::State(const std::string& name)> state;
  /// Null unless the tensor is the running mean of a BatchNorm module.
  std::function<const std::optional<double>*(const at::Tensor&)> momentum;
};

/// From a `graph_module` of a .pt2 file, and the names of its inputs.
Graph read_graph(const Value& program, const List& input_names, const GraphBindings& bindings);

}  // namespace hookline
