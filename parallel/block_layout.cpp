#include <hookline/parallel/block_layout.h>

#include <set>
#include <unordered_map>

namespace hookline {
namespace {

struct Marked {
  std::shared_ptr<Block> block;
  /// Positions in the list of rows.
  std::set<size_t> rows;
  std::vector<Parameter*> owned;
};

/// The largest first.
std::vector<Marked> find_marked(const torch::nn::Module& model, const std::vector<Parameter*>& rows) {
  std::unordered_map<const void*, size_t> row_of;
  for (size_t i = 0; i < rows.size(); ++i) row_of[rows[i]->value.unsafeGetTensorImpl()] = i;
  std::vector<Marked> found;
  for (const std::shared_ptr<torch::nn::Module>& module : model.modules(/*include_self=*/false)) {
    Marked marked{std::dynamic_pointer_cast<Block>(module)};
    if (!marked.block || std::ranges::count(found, marked.block, &Marked::block) > 0) continue;
    for (const at::Tensor& member : marked.block->members()) {
      if (const auto row = row_of.find(member.unsafeGetTensorImpl()); row != row_of.end())
        marked.rows.insert(row->second);
    }
    found.push_back(std::move(marked));
  }
  std::ranges::stable_sort(found, std::greater(), [](const Marked& marked) { return marked.rows.size(); });
  return found;
}

/// The innermost block that has the row, if all that have it are nested.
Marked* owner_of(size_t row, std::vector<Marked>& blocks) {
  Marked* owner = nullptr;
  for (Marked& marked : blocks) {
    if (!marked.rows.contains(row)) continue;
    if (owner != nullptr && (owner->rows == marked.rows || !std::ranges::includes(owner->rows, marked.rows)))
      return nullptr;
    owner = &marked;
  }
  return owner;
}

}  // namespace

BlockLayout::BlockLayout(const torch::nn::Module& model, const std::vector<Parameter*>& rows) : members(1) {
  std::vector<Marked> found = find_marked(model, rows);
  std::set<size_t> of_root;
  for (size_t i = 0; i < rows.size(); ++i) {
    Marked* owner = owner_of(i, found);
    (owner != nullptr ? owner->owned : members.front()).push_back(rows[i]);
    if (owner == nullptr) of_root.insert(i);
  }
  // A tied weight says nothing of where its second block stands.
  for (Marked& marked : found) std::erase_if(marked.rows, [&](size_t row) { return of_root.contains(row); });
  std::erase_if(found, [](const Marked& marked) { return marked.owned.empty(); });
  std::ranges::stable_sort(found, {}, [](const Marked& marked) { return *marked.rows.begin(); });
  for (Marked& marked : found) {
    blocks.push_back(marked.block);
    members.push_back(std::move(marked.owned));
  }
}

}  // namespace hookline
