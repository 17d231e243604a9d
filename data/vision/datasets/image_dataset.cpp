#include <hookline/data/vision/datasets/image_dataset.h>

#include <hookline/core/log.h>
#include <hookline/formats/byte_reader.h>

namespace hookline {

int64_t read_max_pixels(const Config& dataset) {
  constexpr int64_t kMostThatOpenCvTakes = 1 << 30;
  const auto most = dataset.get<int64_t>("max_pixels", 200'000'000);
  dataset.require(most >= 1 && most <= kMostThatOpenCvTakes, "max_pixels", "must be from 1 to 2^30");
  return most;
}

ImageDataset::Options::Options(const Config& config, const Registries& registries)
    : pipeline(config, registries),
      extensions(config.get<std::vector<std::string>>(
          "extensions", {".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp"})),
      max_pixels(read_max_pixels(config)),
      skips_broken(config.get("skip_broken", false)),
      is_for_testing(config.get("test_mode", false)) {}

ImageDataset::ImageDataset(Options options, ImageList images, std::vector<std::string> classes,
                           std::shared_ptr<TargetRows> targets)
    : options_(std::move(options)),
      images_(std::move(images)),
      classes_(std::move(classes)),
      targets_(std::move(targets)) {
  if (options_.skips_broken && options_.is_for_testing) drop_broken();
  // A wrong folder for the validation images should not come to light only after an epoch.
  if (!options_.skips_broken && size() > 0 && !std::filesystem::exists(images_.path(0)))
    report(0, BrokenImage("there is no such file"));
}

Picture ImageDataset::open(int64_t index) const {
  try {
    return {read_bytes(images_.path(index), INT32_MAX), options_.max_pixels, options_.decoding};
  } catch (const Error& error) {
    throw BrokenImage(error.what());
  }
}

void ImageDataset::report(int64_t index, const BrokenImage& fault) const {
  const std::string message = concat(images_.describe(index), ": ", fault.what());
  if (!options_.skips_broken) throw Error(message + "; replace or remove it, or set skip_broken in the dataset");
  const std::scoped_lock lock(mutex_);
  if (broken_.insert(index).second) log_warning("Skipping ", message, " (", broken_.size(), " broken so far)");
}

/// In a score, another image in a broken one's place would count twice.
void ImageDataset::drop_broken() {
  std::vector<bool> is_sound(size(), true);
  for (int64_t index = 0; index < size(); ++index) {
    try {
      open(index).pixels();
    } catch (const BrokenImage& fault) {
      report(index, fault);
      is_sound[index] = false;
    }
  }
  images_.keep(is_sound);
}

Sample ImageDataset::get(int64_t index, Random& random) const {
  constexpr int kMostReplacements = 100;
  for (int tries = 0; tries < kMostReplacements; ++tries, index = random.below(size())) {
    try {
      const int64_t label = images_.label(index);
      Sample sample{{"inputs", {}}, {"labels", targets_ ? targets_->row(label) : at::scalar_tensor(label, at::kLong)}};
      options_.pipeline.apply(sample, open(index), random);
      return sample;
    } catch (const BrokenImage& fault) {
      report(index, fault);
    } catch (...) {
      rethrow_with_context(images_.describe(index));
    }
  }
  throw Error(concat(kMostReplacements, " images in a row are broken, such as ", images_.describe(index),
                     "; check the dataset's folder"));
}

std::vector<int64_t> ImageDataset::sample_classes(int64_t index) const {
  return targets_ ? targets_->positive_columns(images_.label(index)) : std::vector{images_.label(index)};
}

void ImageDataset::check_labels(int64_t classes) const {
  for (int64_t index = 0; index < size(); ++index) {
    for (const int64_t label : sample_classes(index)) {
      if (label < classes) continue;
      throw Error(concat(images_.describe(index), ": its label is ", label, " and the model has ", classes,
                         " classes; number the labels from 0, or raise num_classes"));
    }
  }
  if (targets_) targets_->widen(classes);
}

}  // namespace hookline
