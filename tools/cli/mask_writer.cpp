#include <hookline/tools/cli/mask_writer.h>

#include <hookline/data/vision/datasets/seg_dataset.h>
#include <hookline/data/vision/decode_image.h>
#include <hookline/data/vision/images/png.h>
#include <hookline/formats/atomic_file.h>

namespace hookline {

namespace fs = std::filesystem;

fs::path MaskWriter::name_for(const fs::path& image) {
  fs::path name = image.filename();
  for (const std::string& input : inputs_) {
    const fs::path within = image.lexically_relative(input);
    if (fs::is_directory(input) && !within.empty() && *within.begin() != "..") name = within;
  }
  const std::string stem = name.replace_extension();
  name = stem + ".png";
  for (int count = 2; !written_.insert(name).second; ++count) name = concat(stem, '_', count, ".png");
  return name;
}

void MaskWriter::write(const Prediction& prediction) {
  const at::Tensor labels = prediction.mask.tensor().contiguous();
  const cv::Mat mask(static_cast<int>(labels.size(0)), static_cast<int>(labels.size(1)), CV_8U, labels.data_ptr());
  // libpng packs a short palette's indices into fewer bits, which some readers of masks do not expect.
  List colours = default_palette(256);
  std::copy_n(prediction.palette.begin(), std::min(prediction.palette.size(), colours.size()), colours.begin());
  std::vector<cv::Vec3b> palette(colours.size());
  for (size_t label = 0; label < colours.size(); ++label) {
    for (int channel = 0; channel < 3; ++channel)
      palette[label][channel] = value_cast<uint8_t>(colours[label].list().at(channel));
  }

  const at::Tensor pixels = read_image(prediction.image, {.mode = ImageReadMode::rgb}).contiguous();
  cv::Mat overlay(static_cast<int>(pixels.size(0)), static_cast<int>(pixels.size(1)), CV_8UC3, pixels.data_ptr());
  if (overlay.size() != mask.size())
    throw Error(concat(prediction.image.string(), ": its mask has another size; predict at the image's own"));
  std::transform(
      overlay.begin<cv::Vec3b>(), overlay.end<cv::Vec3b>(), mask.ptr(), overlay.begin<cv::Vec3b>(),
      [&](const cv::Vec3b& pixel, uint8_t label) { return pixel * (1 - opacity_) + palette[label] * opacity_; });

  const fs::path name = name_for(prediction.image);
  for (const auto& [kind, bytes] :
       {std::pair{"pred_masks", encode_png(mask, palette)}, {"overlays", encode_png(overlay)}}) {
    const fs::path file = folder_ / kind / name;
    if (std::error_code ignored; fs::equivalent(file, prediction.image, ignored))
      throw Error(concat(file.string(), " is the image itself; choose another --out-dir"));
    fs::create_directories(file.parent_path());
    AtomicFile output(file);
    output.write(bytes);
    output.commit();
  }
}

}  // namespace hookline
