#include <hookline/tools/cli/mask_writer.h>

#include <hookline/data/vision/decode_image.h>
#include <hookline/data/vision/images/png.h>
#include <hookline/formats/atomic_file.h>
#include <hookline/tools/cli/overlay.h>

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
  const std::vector<cv::Vec3b> palette = colours_of(prediction.palette);
  const at::Tensor pixels = read_image(prediction.image, {.mode = ImageReadMode::rgb}).contiguous();
  const cv::Mat image(static_cast<int>(pixels.size(0)), static_cast<int>(pixels.size(1)), CV_8UC3, pixels.data_ptr());
  if (image.size() != mask.size())
    throw Error(concat(prediction.image.string(), ": its mask has another size; predict at the image's own"));
  const fs::path name = name_for(prediction.image);
  for (const auto& [kind, bytes] : {std::pair{"pred_masks", encode_png(mask, palette)},
                                    {"overlays", encode_png(overlay_of(image, mask, palette, opacity_))}}) {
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
