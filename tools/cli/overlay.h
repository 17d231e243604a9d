#pragma once

#include <opencv2/core.hpp>

#include <hookline/data/vision/datasets/seg_dataset.h>

namespace hookline {

/// One for each byte.
inline std::vector<cv::Vec3b> colours_of(const List& given) {
  // libpng packs a short palette's indices into fewer bits, which some readers of masks do not expect.
  List colours = default_palette(256);
  std::copy_n(given.begin(), std::min(given.size(), colours.size()), colours.begin());
  std::vector<cv::Vec3b> palette(colours.size());
  for (size_t label = 0; label < colours.size(); ++label) {
    for (int channel = 0; channel < 3; ++channel)
      palette[label][channel] = value_cast<uint8_t>(colours[label].list().at(channel));
  }

  return palette;
}

inline cv::Mat overlay_of(const cv::Mat& image, const cv::Mat& mask, const std::vector<cv::Vec3b>& colours,
                          double opacity) {
  cv::Mat overlay(image.size(), CV_8UC3);
  std::transform(
      image.begin<cv::Vec3b>(), image.end<cv::Vec3b>(), mask.begin<uint8_t>(), overlay.begin<cv::Vec3b>(),
      [&](const cv::Vec3b& pixel, uint8_t label) { return pixel * (1 - opacity) + colours[label] * opacity; });
  return overlay;
}

}  // namespace hookline
