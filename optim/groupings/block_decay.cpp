#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include <hookline/optim/grouping.h>
#include <hookline/optim/groupings/groupings.h>

namespace hookline {
namespace {

/// Layer-wise decay for a transformer backbone whose depths can be read from its names. One group for each depth,
/// with and without weight decay.
class BlockDecayGrouping final : public Grouping {
 public:
  explicit BlockDecayGrouping(const Config& config) {
    const Config options = config.section("paramwise_options");
    rate_ = options.get<double>("layer_decay_rate");
    blocks_ = options.get<int>("num_layers");
    options.require(rate_ > 0, "layer_decay_rate", "must be above 0");
    options.require(blocks_ >= 1, "num_layers", "must be at least 1");
  }

  std::vector<ParamGroup> split(const std::vector<Parameter*>& parameters, const Dict& defaults,
                                const Model& /*model*/) const override {
    OrderedMap<ParamGroup> by_depth;
    for (Parameter* parameter : parameters) {
      if (!parameter->value.requires_grad()) continue;
      const std::string& name = parameter->name;
      const bool is_in_backbone = name.starts_with("backbone");
      const int distance = is_in_backbone ? distance_from_top(name) : 0;
      ParamGroup& group = by_depth[concat(is_in_backbone, is_exempt(name), distance)];
      if (group.members.empty()) {
        group.options = defaults;
        group.set_lr(group.lr() * std::pow(rate_, distance));
        if (is_exempt(name)) group.options.set("weight_decay", 0.0);
      }
      group.members.push_back({parameter});
    }
    std::vector<ParamGroup> groups;
    for (const auto& [key, group] : by_depth) groups.push_back(group);
    return groups;
  }

 private:
  static bool is_exempt(const std::string& name) {
    constexpr std::array kPieces{".norm", ".pos_embed", ".gn.", ".ln."};
    return contains(name, "backbone") &&
           std::ranges::any_of(kPieces, [&](auto piece) { return contains(name, piece); });
  }

  int distance_from_top(const std::string& name) const {
    constexpr std::string_view kBlocks = ".blocks.";
    if (contains(name, ".pos_embed") || contains(name, ".patch_embed")) return blocks_ + 1;
    if (!contains(name, kBlocks) || contains(name, ".residual.")) return 0;
    int block = blocks_;
    std::from_chars(name.data() + name.find(kBlocks) + kBlocks.size(), name.data() + name.size(), block);
    return blocks_ - block;
  }

  double rate_;
  int blocks_;
};

}  // namespace

void add_block_decay_grouping(Registry<Grouping>& registry) {
  registry.add<BlockDecayGrouping>("LayerDecayOptimizerConstructor");
}

}  // namespace hookline
