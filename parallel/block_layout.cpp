#include <hookline/parallel/block_layout.h>

#include <set>
#include <unordered_map>

namespace hookline {
namespace {

struct Marked {
  std::shared_ptr<Block> block;
  /// Positions in the list of parameters.
  std::set<size_t> parameters;
  std::vector<Parameter*> owned;
};

/// The largest first.
std::vector<Marked> find_marked(const torch::nn::Module& model, const std::vector<Parameter*>& parameters) {
  std::unordered_map<const void*, size_t> index_of;
  for (size_t i = 0; i < parameters.size(); ++i) index_of[parameters[i]->value.unsafeGetTensorImpl()] = i;
  std::vector<Marked> found;
  for (const std::shared_ptr<torch::nn::Module>& module : model.modules(/*include_self=*/false)) {
    Marked marked{std::dynamic_pointer_cast<Block>(module)};
    if (!marked.block || std::ranges::count(found, marked.block, &Marked::block) > 0) continue;
    for (const at::Tensor& member : marked.block->members()) {
      if (const auto parameter = index_of.find(member.unsafeGetTensorImpl()); parameter != index_of.end())
        marked.parameters.insert(parameter->second);
    }
    found.push_back(std::move(marked));
  }
  std::ranges::stable_sort(found, std::greater(), [](const Marked& marked) { return marked.parameters.size(); });
  return found;
}

/// The innermost block that has the parameter, if all that have it are nested.
Marked* owner_of(size_t parameter, std::vector<Marked>& blocks) {
  Marked* owner = nullptr;
  for (Marked& marked : blocks) {
    if (!marked.parameters.contains(parameter)) continue;
    if (owner != nullptr &&
        (owner->parameters == marked.parameters || !std::ranges::includes(owner->parameters, marked.parameters)))
      return nullptr;
    owner = &marked;
  }
  return owner;
}

}  // namespace

BlockLayout::BlockLayout(const torch::nn::Module& model, const std::vector<Parameter*>& parameters) : members(1) {
  std::vector<Marked> found = find_marked(model, parameters);
  std::set<size_t> of_root;
  for (size_t i = 0; i < parameters.size(); ++i) {
    Marked* owner = owner_of(i, found);
    (owner != nullptr ? owner->owned : members.front()).push_back(parameters[i]);
    if (owner == nullptr) of_root.insert(i);
  }
  // A tied weight says nothing of where its second block stands.
  for (Marked& marked : found)
    std::erase_if(marked.parameters, [&](size_t parameter) { return of_root.contains(parameter); });
  std::erase_if(found, [](const Marked& marked) { return marked.owned.empty(); });
  std::ranges::stable_sort(found, {}, [](const Marked& marked) { return *marked.parameters.begin(); });
  for (Marked& marked : found) {
    blocks.push_back(marked.block);
    members.push_back(std::move(marked.owned));
  }
}

}  // namespace hookline
