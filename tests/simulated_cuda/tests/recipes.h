#pragma once

#include <ranges>

#include <hookline/core/json.h>
#include <hookline/tests/support/images.h>
#include <hookline/tests/support/jobs.h>

namespace hookline::test {

/// All of ResNet-50's layers, and so all its operators, with few channels.
inline constexpr const char* kNarrowResNet50 = R"(model={"type": "ImageClassifier", "_delete_": true,
  "backbone": {"type": "ResNet", "depth": 50, "stem_channels": 4, "base_channels": 2},
  "neck": {"type": "GlobalAveragePooling"}, "head": {"type": "LinearClsHead", "in_channels": 64, "num_classes": 3}})";

inline constexpr const char* kNarrowVit = R"(model={"type": "ImageClassifier", "_delete_": true,
  "backbone": {"type": "VisionTransformer", "img_size": 32, "patch_size": 4,
               "arch": {"embed_dims": 16, "num_layers": 3, "num_heads": 2, "feedforward_channels": 32}},
  "head": {"type": "VisionTransformerClsHead", "in_channels": 16, "num_classes": 3}})";

inline Strings operator+(Strings first, const Strings& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Writes exp.json: one epoch of four batches of images on the GPU, with no line in the log.
inline void write_gpu_recipe(const Strings& overrides) {
  write_class_folders("images", {"a", "b", "c"}, 16);
  const std::string dataset = R"({"type": "CustomDataset", "_delete_": true, "data_prefix": "images", "pipeline": [
      {"type": "Normalize", "mean": 128, "std": 64}, {"type": "ImageToTensor", "keys": ["img"]}]})";
  const List plugins{(binary_dir() / "tests/libawkward.so").string(),
                     (binary_dir() / "tests/simulated_cuda/libsimulated_hooks.so").string()};
  write_job_recipe(Strings{"device=cuda", "data.train=" + dataset, "data.val=" + dataset, "runner.max_epochs=1",
                           "no_validate=true", "optimizer.lr=0.001", "log_config.interval=100",
                           "custom_imports.imports=" + to_json(plugins)} +
                   overrides);
}

}  // namespace hookline::test
