// Running a graph. The dispatcher does the rest: autograd, autocast and the choice of device.

#include <hookline/models/exported/graph.h>

#include <algorithm>
#include <deque>
#include <map>

#include <ATen/ScalarOps.h>
#include <ATen/autocast_mode.h>

#include <hookline/core/scope_exit.h>
#include <hookline/models/layers.h>

namespace hookline {
namespace {

using Values = std::vector<c10::IValue>;

void for_each_slot(const std::vector<Graph::Argument>& arguments, const std::function<void(Graph::Slot)>& visit) {
  for (const Graph::Argument& argument : arguments) {
    if (argument.kind == Graph::Argument::Kind::slot) visit(argument.slot);
    for_each_slot(argument.items, visit);
  }
}

void plan_lifetimes(Graph& graph) {
  std::vector<bool> is_needed_later(graph.slots);
  for (const Graph::Slot slot : graph.outputs) is_needed_later[slot] = true;
  for (auto step = graph.steps.rbegin(); step != graph.steps.rend(); ++step) {
    const auto note = [&](Graph::Slot slot) {
      if (!is_needed_later[slot]) step->last_uses.push_back(slot);
      is_needed_later[slot] = true;
    };
    for (const Graph::Result& result : step->results) std::ranges::for_each(result.slots, note);
    for_each_slot(step->arguments, note);
  }
}

/// A block must be whole from the first use of a parameter to the last use of anything that may be a view of one. That
/// is taken to be whatever is computed without the inputs, and whatever comes out of an operator as a list.
void plan_blocks(Graph& graph) {
  std::vector<std::vector<const Block*>> may_view(graph.slots);
  std::vector<bool> has_input(graph.slots);
  for (const Graph::State& state : graph.state) {
    if (state.block != nullptr) may_view[state.slot] = {state.block};
  }
  for (const Graph::Input& input : graph.inputs) has_input[input.slot] = true;
  std::map<const Block*, size_t> opening_step;
  for (size_t index = 0; index < graph.steps.size(); ++index) {
    Graph::Step& step = graph.steps[index];
    std::vector<const Block*> used;
    bool reads_input = false;
    for_each_slot(step.arguments, [&](Graph::Slot slot) {
      reads_input = reads_input || has_input[slot];
      for (const Block* block : may_view[slot]) {
        if (std::ranges::count(used, block) == 0) used.push_back(block);
      }
    });
    for (const Block* block : used) {
      if (opening_step.emplace(block, index).second) step.opens.emplace_back(block, index);
      for (auto& [opened, last] : graph.steps[opening_step[block]].opens) last = opened == block ? index : last;
    }
    // `weight.expand_as(x)` and `weight.type_as(x)` take only a shape or a type from the input.
    const std::string name = step.op.schema != nullptr ? step.op.schema->name() : "aten::sym_";
    const bool is_size = name.starts_with("aten::sym_");
    const bool is_fresh = reads_input && !name.ends_with("_as") && name != "aten::to";
    for (const Graph::Result& result : step.results) {
      for (const Graph::Slot slot : result.slots) {
        has_input[slot] = reads_input && !is_size && (is_fresh || used.empty());
        if (!is_size && (!is_fresh || result.is_list)) may_view[slot] = used;
      }
    }
  }
}

at::Tensor checked_input(const Graph::Input& input, const Batch& batch) {
  const at::Tensor* given = batch.find(input.name);
  if (given == nullptr)
    throw Error(concat("the export takes ", in_quotes(input.name), ", and the batch has ", join(batch.keys()),
                       "; give the dataset that field"));
  const auto fits = [](int64_t wanted, int64_t size) { return wanted < 0 || wanted == size; };
  if (!std::ranges::equal(input.sizes, given->sizes(), fits)) {
    std::vector<std::string> sizes(input.sizes.size());
    std::ranges::transform(input.sizes, sizes.begin(), [](int64_t size) { return size < 0 ? "any" : concat(size); });
    throw Error(concat(in_quotes(input.name), " was exported with the shape [", join(sizes), "] and has ",
                       given->sizes(), "; bring the data to that shape, or export again"));
  }
  const bool wants_floats = c10::isFloatingType(input.type);
  if (given->is_floating_point() && !wants_floats)
    throw Error(concat(in_quotes(input.name), " was exported as ", input.type, " and is ", given->scalar_type(),
                       "; save it as integers"));
  return input.type == at::kFloat ? as_float(*given) : given->to(input.type);
}

c10::IValue evaluate(const Graph::Argument& argument, const Values& values, c10::Device device) {
  using Kind = Graph::Argument::Kind;
  if (argument.kind == Kind::constant) return argument.constant;
  if (argument.kind == Kind::device) return device;
  if (argument.kind == Kind::momentum) return argument.momentum->value_or(0.0);
  if (argument.kind == Kind::slot) {
    const c10::IValue& value = values[argument.slot];
    return argument.wraps_number && value.isScalar() ? at::native::wrapped_scalar_tensor(value.toScalar()) : value;
  }
  c10::impl::GenericList items(argument.item_type);
  for (const Graph::Argument& item : argument.items) items.push_back(evaluate(item, values, device));
  return items;
}

void call_in_modes(const Graph::Step& step, torch::jit::Stack& stack, c10::DeviceType device) {
  const Graph::Modes& modes = step.modes;
  const c10::AutoGradMode gradients(modes.has_gradients.value_or(c10::GradMode::is_enabled()));
  if (!modes.autocasts) return step.op.call(stack);
  const ScopeExit restore([device, was_on = at::autocast::is_autocast_enabled(device),
                           type = at::autocast::get_autocast_dtype(device),
                           cached = at::autocast::is_autocast_cache_enabled()] {
    at::autocast::set_autocast_enabled(device, was_on);
    at::autocast::set_autocast_dtype(device, type);
    at::autocast::set_autocast_cache_enabled(cached);
  });
  at::autocast::set_autocast_enabled(device, *modes.autocasts);
  at::autocast::set_autocast_dtype(device, modes.autocast_type);
  at::autocast::set_autocast_cache_enabled(modes.caches_casts);
  step.op.call(stack);
}

/// As on leaving `torch.autocast`: the casts of weights stay only if the whole pass is under autocast.
void release_cached_casts() {
  at::autocast::increment_nesting();
  if (at::autocast::decrement_nesting() == 0) at::autocast::clear_cache();
}

void keep_results(const Graph::Step& step, torch::jit::Stack& stack, Values& values) {
  for (size_t i = 0; i < step.results.size(); ++i) {
    const Graph::Result& result = step.results[i];
    for (size_t k = 0; k < result.slots.size(); ++k)
      values[result.slots[k]] = result.is_list ? stack.at(i).toList().get(k) : stack.at(i);
  }
  stack.clear();
}

}  // namespace

void Graph::plan() {
  plan_lifetimes(*this);
  plan_blocks(*this);
}

c10::Device Graph::device_of(const Batch& batch) const {
  const at::Tensor* given = inputs.empty() ? nullptr : batch.find(inputs.back().name);
  return given != nullptr ? given->device() : at::kCPU;
}

std::vector<at::Tensor> Graph::run(const Batch& batch) const {
  Values values(slots);
  const c10::Device device = device_of(batch);
  for (const Input& input : inputs) values[input.slot] = checked_input(input, batch);
  for (const State& entry : state) {
    // Constants are no part of the module, so they have not moved with it.
    if (entry.tensor.device() != device) entry.tensor.set_data(entry.tensor.to(device));
    values[entry.slot] = entry.tensor;
  }

  // Scopes end in the reverse of their order, so one may outlast its last step.
  std::deque<BlockScope> scopes;
  std::vector<size_t> last_steps;
  const ScopeExit close_scopes([&] {
    while (!scopes.empty()) scopes.pop_back();
  });
  torch::jit::Stack stack;
  for (size_t index = 0; index < steps.size(); ++index) {
    const Step& step = steps[index];
    for (const auto& [block, last] : step.opens) {
      scopes.emplace_back(*block);
      last_steps.push_back(last);
    }
    try {
      for (const Argument& argument : step.arguments) stack.push_back(evaluate(argument, values, device));
      call_in_modes(step, stack, device.type());
      keep_results(step, stack, values);
    } catch (...) {
      release_cached_casts();
      rethrow_with_context(step.place);
    }
    if (step.ends_autocast) release_cached_casts();
    for (const Slot slot : step.last_uses) values[slot] = {};
    for (; !last_steps.empty() && last_steps.back() <= index; last_steps.pop_back()) scopes.pop_back();
  }
  std::vector<at::Tensor> results(outputs.size());
  std::ranges::transform(outputs, results.begin(), [&](Slot slot) { return values[slot].toTensor(); });
  return results;
}

}  // namespace hookline
