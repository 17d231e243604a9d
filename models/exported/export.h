#pragma once

#include <filesystem>

#include <hookline/core/model.h>
#include <hookline/models/exported/graph.h>

namespace hookline {

/// The version of extra/hookline.json in an export. docs/exporting.md describes it.
inline constexpr int64_t kExportFormat = 2;

/// A file from hookline_export: graphs for both modes, and the tensors that they share.
class Export {
 public:
  /// Registers the tensors in `owner`, under their names in Python, and marks its blocks.
  Export(const std::filesystem::path& file, torch::nn::Module& owner);

  /// The named outputs of the graph for the owner's mode, the batch's device and autocast's state.
  TensorMap run(const Batch& batch) const;

  /// From the Python module's `get_layer_depth` and `no_weight_decay`, where it has them.
  std::optional<LayerDepth> layer_depth(const std::string& parameter) const;
  std::vector<std::string> no_weight_decay() const;

 private:
  std::filesystem::path file_;
  const torch::nn::Module& owner_;
  Value description_;
  /// By the program's name.
  OrderedMap<Graph> graphs_;
};

}  // namespace hookline
