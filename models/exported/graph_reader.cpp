// From the JSON of torch.export's schema to a Graph. Every name and operator is resolved here, once.

#include <algorithm>
#include <array>
#include <cmath>

#include <ATen/ScalarOps.h>

#include <hookline/formats/pt2.h>
#include <hookline/models/exported/graph.h>

namespace hookline {
namespace {

using Argument = Graph::Argument;
using Names = OrderedMap<Graph::Slot>;

/// The schema writes a union as a dict of one entry.
const Dict::Item& variant_of(const Value& value) {
  if (value.dict().size() != 1) throw Error("damaged: expected one alternative, got " + join(value.dict().keys()));
  return *value.dict().begin();
}

/// The name of the value that an argument refers to, or null if it is a constant or a list.
const Value& name_in(const Value& argument) {
  const Value& body = variant_of(argument).second;
  return body.get("name").is_null() ? body.get("as_name") : body.at("name");
}

/// The items of a list, each in the form of a single argument.
std::optional<List> items_in(const Value& argument) {
  const auto& [tag, body] = variant_of(argument);
  if (!body.is(Value::Kind::list)) return std::nullopt;
  if (tag == "as_optional_tensors") return body.list();
  List items;
  for (const Value& item : body.list()) items.emplace_back(Dict{{tag.substr(0, tag.size() - 1), item}});
  return items;
}

c10::IValue read_constant(const Value& argument) {
  const auto& [tag, body] = variant_of(argument);
  if (tag == "as_none") return {};
  if (tag == "as_int") return body.integer();
  if (tag == "as_bool") return body.boolean();
  if (tag == "as_string") return body.text();
  if (tag == "as_float")
    return body.is_number() ? body.real() : std::strtod(body.text().c_str(), nullptr);  // "-Infinity"
  if (tag == "as_complex") return c10::complex<double>(body.at("real").real(), body.at("imag").real());
  if (tag.starts_with("as_sym_")) return read_constant(body);
  if (tag == "as_scalar_type") return pt2_dtype(body.integer());
  if (tag == "as_layout" && body == Value(7)) return at::kStrided;
  if (tag == "as_memory_format") {
    using enum at::MemoryFormat;
    return std::array{Contiguous, ChannelsLast, ChannelsLast3d, Preserve}.at(body.integer() - 1);
  }
  throw Error(concat("an argument of the kind ", in_quotes(tag), " is not supported"));
}

class GraphReader {
 public:
  explicit GraphReader(const GraphBindings& bindings) : bindings_(bindings) {}

  Graph read(const Value& program, const List& input_names) {
    const Value& body = program.at("graph");
    Names names;
    for (const Value& spec : program.at("signature").at("input_specs").list()) {
      const auto& [kind, fields] = variant_of(spec);
      if (kind == "user_input") {
        const std::string& name = name_in(fields.at("arg")).text();
        add_input(input_names.at(graph_.inputs.size()).text(), define(name, names), body.at("tensor_values").at(name));
      } else if (kind == "parameter" || kind == "buffer" || kind == "tensor_constant") {
        graph_.state.push_back(bindings_.state(fields.at(kind + "_name").text()));
        graph_.state.back().slot = define(fields.at("arg").at("name").text(), names);
      } else {
        throw Error(concat("an input of the kind ", in_quotes(kind), " is not supported"));
      }
    }
    for (const Value& spec : program.at("signature").at("output_specs").list()) {
      if (spec.get("user_output").is_null())
        throw Error("the graph has been decomposed; export it with hookline_export");
    }
    graph_.outputs = add_nodes(body, names, {});
    graph_.plan();
    return std::move(graph_);
  }

 private:
  Graph::Slot define(const std::string& name, Names& names) { return names.set(name, graph_.slots++); }

  void add_input(const std::string& name, Graph::Slot slot, const Value& meta) {
    Graph::Input input{name, slot, pt2_dtype(meta.at("dtype").integer())};
    for (const Value& size : meta.at("sizes").list())
      input.sizes.push_back(size.get("as_int").is_null() ? -1 : size.at("as_int").integer());
    graph_.inputs.push_back(input);
  }

  /// `type` is what the operator takes there, or null for arithmetic.
  static Argument read_argument(const Value& argument, c10::TypePtr type, const Names& names) {
    if (type && type->kind() == c10::TypeKind::OptionalType) type = type->containedType(0);
    const c10::TypeKind kind = type ? type->kind() : c10::TypeKind::AnyType;
    const bool wants_tensor = kind == c10::TypeKind::TensorType;
    if (const std::optional<List> items = items_in(argument)) {
      if (kind != c10::TypeKind::ListType) throw Error("damaged: a list stands for a single value");
      Argument list{.kind = Argument::Kind::list, .item_type = type->containedType(0)};
      c10::impl::GenericList constants(list.item_type);
      for (const Value& item : *items)
        constants.push_back(list.items.emplace_back(read_argument(item, list.item_type, names)).constant);
      const bool is_fixed =
          std::ranges::all_of(list.items, [](const Argument& item) { return item.kind == Argument::Kind::constant; });
      return is_fixed ? Argument{.constant = constants} : list;
    }
    if (!name_in(argument).is_null())
      return {.kind = Argument::Kind::slot, .slot = names.at(name_in(argument).text()), .wraps_number = wants_tensor};
    if (variant_of(argument).first == "as_device") return {.kind = Argument::Kind::device};
    const c10::IValue constant = read_constant(argument);
    if (wants_tensor && constant.isScalar())
      return {.constant = at::native::wrapped_scalar_tensor(constant.toScalar())};
    if (kind == c10::TypeKind::FloatType && constant.isScalar()) return {.constant = constant.toScalar().toDouble()};
    if (kind == c10::TypeKind::BoolType && constant.isScalar()) return {.constant = constant.toScalar().toBool()};
    return {.constant = constant};
  }

  static std::vector<Argument> read_arguments(const List& given, const c10::FunctionSchema* schema,
                                              const Names& names) {
    std::vector<Argument> arguments;
    if (schema == nullptr) {
      for (const Value& entry : given) arguments.push_back(read_argument(entry.at("arg"), nullptr, names));
      return arguments;
    }
    size_t taken = 0;
    for (const c10::Argument& wanted : schema->arguments()) {
      // `view` calls its second argument "size", and `reshape`, which replaces it, "shape".
      const auto entry = std::ranges::find_if(given, [&](const Value& candidate) {
        return candidate.at("name").text() == wanted.name() ||
               (wanted.name() == "shape" && candidate.at("name").text() == "size");
      });
      const std::optional<c10::IValue>& fallback = wanted.default_value();
      if (entry != given.end()) {
        arguments.push_back(read_argument(entry->at("arg"), wanted.type(), names));
        ++taken;
      } else if (fallback) {
        arguments.push_back({.constant = *fallback});
      } else {
        throw Error(concat("the argument ", in_quotes(wanted.name()), " is missing"));
      }
    }
    if (taken < given.size())
      throw Error("it has an argument that this LibTorch lacks; export with this LibTorch's version");
    return arguments;
  }

  Graph::Result define_result(const Value& output, Names& names) {
    const std::optional<List> items = items_in(output);
    Graph::Result result{.is_list = items.has_value()};
    for (const Value& item : items.value_or(List{output}))
      result.slots.push_back(define(name_in(item).is_null() ? "" : name_in(item).text(), names));
    return result;
  }

  void bind_momentum(Graph::Step& step) const {
    if (step.op.schema == nullptr || step.op.schema->name() != "aten::batch_norm") return;
    constexpr size_t kRunningMean = 3;
    constexpr size_t kMomentum = 6;
    const Argument& mean = step.arguments[kRunningMean];
    const auto state = std::ranges::find(graph_.state, mean.slot, &Graph::State::slot);
    if (mean.kind != Argument::Kind::slot || state == graph_.state.end()) return;
    const std::optional<double>* momentum = bindings_.momentum(state->tensor);
    const c10::IValue& traced = step.arguments[kMomentum].constant;
    if (momentum != nullptr && traced.isDouble() && *momentum == traced.toDouble())
      step.arguments[kMomentum] = {.kind = Argument::Kind::momentum, .momentum = momentum};
  }

  /// A `no_grad` or `autocast` region is a node with a graph inside, whose steps join the others.
  void add_region(const Value& node, Names& names, Graph::Modes modes) {
    const List& given = node.at("inputs").list();
    const auto setting = [&](size_t index) { return read_constant(given.at(index).at("arg")); };
    const bool is_autocast = node.at("target").text().ends_with("autocast");
    const bool is_outermost_autocast = is_autocast && !modes.autocasts;
    if (is_autocast) {
      modes.caches_casts = setting(3).isNone() || setting(3).toBool();
      modes.autocasts = setting(2).toBool();
      if (!setting(1).isNone()) modes.autocast_type = setting(1).toScalarType();
    } else {
      modes.has_gradients = setting(0).toBool();
    }
    size_t next = is_autocast ? 4 : 1;
    const Value& inner = given.at(next++).at("arg").at("as_graph").at("graph");
    Names inner_names;
    for (const Value& input : inner.at("inputs").list())
      inner_names.set(name_in(input).text(), names.at(name_in(given.at(next++).at("arg")).text()));
    const std::vector<Graph::Slot> results = add_nodes(inner, inner_names, modes);
    if (is_outermost_autocast && !graph_.steps.empty()) graph_.steps.back().ends_autocast = true;
    size_t done = 0;
    for (const Value& output : node.at("outputs").list()) {
      for (const Value& item : items_in(output).value_or(List{output})) {
        if (!name_in(item).is_null()) names.set(name_in(item).text(), results.at(done));
        ++done;
      }
    }
  }

  /// Returns the slots of the graph's outputs.
  std::vector<Graph::Slot> add_nodes(const Value& body, Names& names, const Graph::Modes& modes) {
    for (const Value& node : body.at("nodes").list()) {
      const std::string& target = node.at("target").text();
      if (target == "torch.ops.higher_order.wrap_with_set_grad_enabled" ||
          target == "torch.ops.higher_order.wrap_with_autocast") {
        add_region(node, names, modes);
        continue;
      }
      const std::optional<Operator> op = Operator::find(target);
      if (!op) continue;
      Graph::Step step{.op = *op, .modes = modes, .place = place_of(node)};
      try {
        step.arguments = read_arguments(node.at("inputs").list(), op->schema, names);
      } catch (...) {
        rethrow_with_context(step.place);
      }
      bind_momentum(step);
      for (const Value& output : node.at("outputs").list()) {
        if (op->schema == nullptr || !op->schema->returns().empty())
          step.results.push_back(define_result(output, names));
      }
      graph_.steps.push_back(std::move(step));
    }
    std::vector<Graph::Slot> outputs;
    for (const Value& output : body.at("outputs").list())
      outputs.push_back(name_in(output).is_null() ? graph_.slots++ : names.at(name_in(output).text()));
    return outputs;
  }

  /// The stack of modules is "key,name,class;" and so on, from the outermost in.
  static std::string place_of(const Value& node) {
    const Value& stack = node.get("metadata").get("nn_module_stack");
    const std::vector<std::string> module =
        split(stack.is_null() ? "" : stack.text().substr(stack.text().rfind(';') + 1), ',');
    return concat(node.at("target").text(), module.size() > 1 && !module[1].empty() ? " in " + module[1] : "");
  }

  const GraphBindings& bindings_;
  Graph graph_;
};

}  // namespace

Graph read_graph(const Value& program, const List& input_names, const GraphBindings& bindings) {
  return GraphReader(bindings).read(program, input_names);
}

}  // namespace hookline
