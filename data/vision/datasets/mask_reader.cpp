#include <hookline/data/vision/datasets/mask_reader.h>

#include <hookline/core/text.h>
#include <hookline/data/vision/images/picture.h>
#include <hookline/data/vision/images/png.h>
#include <hookline/formats/byte_reader.h>

namespace hookline {
namespace {

/// In one channel, and in the file's depth.
cv::Mat decode_mask(const std::string& bytes, int64_t max_pixels) {
  Picture picture(bytes, max_pixels, {.obeys_exif = false, .is_unchanged = true});
  cv::Mat values = is_png(bytes) ? decode_png_samples(bytes) : picture.pixels();
  if (values.channels() == 1) return values;
  std::vector<cv::Mat> planes;
  cv::split(values, planes);
  for (int channel = 1; channel < std::min(values.channels(), 3); ++channel) {
    if (cv::norm(planes[channel], planes[0], cv::NORM_INF) > 0)
      throw Error("it has colours, and a mask has each pixel's class; save it as a grey PNG, or as one with a palette");
  }
  return planes[0];
}

}  // namespace

MaskReader::MaskReader(bool reduces_zero_label, const std::vector<int>& label_map, int ignored)
    : reduces_zero_label_(reduces_zero_label), ignored_(ignored) {
  for (int value = 0; value < 256; ++value) {
    const int label = !reduces_zero_label || value == kIgnoredLabel ? value : value == 0 ? kIgnoredLabel : value - 1;
    labels_[value] = static_cast<uint8_t>(label < std::ssize(label_map) ? label_map[label] : label);
  }
}

void MaskReader::refuse_value(double value, cv::Point place) const {
  const int first = reduces_zero_label_ ? 1 : 0;
  throw Error(concat("it has the value ", value, " at x ", place.x, ", y ", place.y, ", and the classes are ", first,
                     " to ", classes_ - 1 + first,
                     "; correct the mask, or add classes and raise num_classes, or make the value the ignore_index"));
}

cv::Mat MaskReader::read(const std::filesystem::path& file, int64_t max_pixels) const try {
  cv::Mat values = decode_mask(read_bytes(file, INT32_MAX), max_pixels);
  if (cv::Point place; values.depth() != CV_8U) {
    values.convertTo(values, CV_32F);
    if (!cv::checkRange(values, /*quiet=*/true, &place, 0, 256)) refuse_value(values.at<float>(place), place);
    values.convertTo(values, CV_8U);
  }
  // A pass for each range of wrong values is quicker than a histogram.
  const auto is_sound = [&](int value) {
    return labels_[value] < classes_ || labels_[value] == ignored_ || labels_[value] == kIgnoredLabel;
  };
  for (int low = 0, high = 0; low < 256; low = ++high) {
    if (is_sound(low)) continue;
    while (high < 255 && !is_sound(high + 1)) ++high;
    cv::Mat is_wrong;
    cv::inRange(values, low, high, is_wrong);
    if (cv::countNonZero(is_wrong) == 0) continue;
    cv::Point place;
    cv::minMaxLoc(is_wrong, nullptr, nullptr, nullptr, &place);
    refuse_value(values.at<uint8_t>(place), place);
  }
  cv::LUT(values, labels_, values);
  return values;
} catch (const Error&) {
  rethrow_with_context(file.string());
}

}  // namespace hookline
