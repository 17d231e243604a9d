#pragma once

#include <filesystem>
#include <set>

#include <hookline/recipe/recipe.h>

namespace hookline {

/// Writes a segmentor's predictions into a folder: under pred_masks/ as PNGs with a palette, and under overlays/ over
/// their images.
class HOOKLINE_API MaskWriter {
 public:
  /// `inputs` are the files and folders that are predicted. An image keeps its place within its folder.
  MaskWriter(std::filesystem::path folder, std::vector<std::string> inputs, double opacity)
      : folder_(std::move(folder)), inputs_(std::move(inputs)), opacity_(opacity) {}

  void write(const Prediction& prediction);

 private:
  std::filesystem::path name_for(const std::filesystem::path& image);

  std::filesystem::path folder_;
  std::vector<std::string> inputs_;
  double opacity_;
  std::set<std::filesystem::path> written_;
};

}  // namespace hookline
