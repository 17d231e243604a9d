#include <hookline/data/vision/transforms/image_step.h>

#include <algorithm>

#include <opencv2/core.hpp>

namespace hookline {

void ImageStep::Traits::include(const Traits& other) {
  takes = std::min(takes, other.takes);
  warps = warps || other.warps;
  has_foreign_step = has_foreign_step || other.has_foreign_step;
  largest_fill = std::max(largest_fill, other.largest_fill);
}

void ImageStep::require_levels(Levels levels) const {
  if (levels <= traits_.takes) return;
  const char* needed = traits_.takes == Levels::bytes    ? "bytes"
                       : traits_.takes == Levels::floats ? "pixels of 0 to 255"
                                                         : "pixels from black to white";
  const char* remedy = levels == Levels::floats ? "floats; put it before Lighting, and leave out to_float32"
                       : levels == Levels::unit ? "0 to 1; put it before ToTensor"
                       : levels == Levels::normalized
                           ? "normalized; put it before Normalize"
                           : "numbers of an unknown range; store the images as uint8, or put it before the "
                             "transform that converts them";
  const bool both = levels == Levels::normalized && traits_.takes < Levels::unit;
  throw Error(concat("this step needs ", needed, ", and here they are ", remedy, both ? " and any ToTensor" : ""));
}

void ImageStep::operator()(Picture& picture, Random& random) const {
  require_levels(picture.levels());
  try {
    edit_(picture, random);
  } catch (const cv::Exception& error) {
    if (error.code == cv::Error::StsNoMem) throw;
    const cv::Mat& pixels = picture.pixels();
    throw Error(concat("this step cannot work on an image of ", pixels.rows, " x ", pixels.cols, " with ",
                       pixels.channels(), " channels; give it 1 or 3 channels and sides below 32767, or leave it out"));
  }
  picture.widen_levels(traits_.gives);
}

}  // namespace hookline
