#pragma once

#include <mutex>
#include <unordered_set>

#include <hookline/data/pipeline.h>
#include <hookline/data/vision/datasets/image_list.h>
#include <hookline/data/vision/datasets/target_rows.h>
#include <hookline/data/vision/images/picture.h>

namespace hookline {

int64_t read_max_pixels(const Config& dataset);

/// Image files, read and decoded one at a time.
class ImageDataset final : public Dataset {
 public:
  /// What all the datasets of image files share.
  struct Options {
    Options(const Config& config, const Registries& registries);

    Pipeline pipeline;
    /// Unless LoadImageFromFile says otherwise.
    Decoding decoding;
    std::vector<std::string> extensions;
    int64_t max_pixels;
    bool skips_broken;
    bool is_for_testing;
  };

  /// With `targets`, an image's label is the number of its row there.
  ImageDataset(Options options, ImageList images, std::vector<std::string> classes,
               std::shared_ptr<TargetRows> targets = nullptr);

  int64_t size() const override { return images_.size(); }
  Sample get(int64_t index, Random& random) const override;
  std::vector<std::string> class_names() const override { return classes_; }
  /// It also gives multi-hot labels the model's width, as a list need not use the last classes.
  void check_labels(int64_t classes) const override;
  std::vector<int64_t> sample_classes(int64_t index) const override;

  std::string sample_file(int64_t index) const override { return images_.path(index); }
  const ImageList& images() const { return images_; }

 private:
  Picture open(int64_t index) const;
  /// Throws, or with `skip_broken` counts it.
  void report(int64_t index, const BrokenImage& fault) const;
  void drop_broken();

  Options options_;
  ImageList images_;
  std::vector<std::string> classes_;
  std::shared_ptr<TargetRows> targets_;
  mutable std::mutex mutex_;
  mutable std::unordered_set<int64_t> broken_;
};

}  // namespace hookline
