#include <hookline/runner/checkpoint/weight_names.h>

namespace hookline {
namespace {

std::string without_child(std::string_view name, std::string_view child) {
  std::string dotted = concat('.', name);
  const std::string piece = concat('.', child, '.');
  for (size_t at = 0; (at = dotted.find(piece, at)) != std::string::npos;) dotted.erase(at, piece.size() - 1);
  return dotted.substr(1);
}

}  // namespace

std::string without_compile_prefix(std::string_view name) { return without_child(name, "_orig_mod"); }

std::string without_wrappers(std::string_view name) { return without_child(without_compile_prefix(name), "module"); }

Dict under_names_of(const Model& model, const Dict& weights) {
  OrderedMap<std::vector<std::string>> own_names;
  for (const auto& tensors : {model.named_parameters(), model.named_buffers()}) {
    for (const std::string& name : tensors.keys()) own_names[without_wrappers(name)].push_back(name);
  }
  Dict renamed;
  for (const auto& [name, weight] : weights) {
    const std::vector<std::string>* own = own_names.find(without_wrappers(name));
    const bool is_free =
        own != nullptr && own->size() == 1 && !weights.contains(own->front()) && !renamed.contains(own->front());
    renamed.set(is_free ? own->front() : name, weight);
  }
  return renamed;
}

}  // namespace hookline
