#pragma once

#include <map>

#include <hookline/core/value.h>

namespace hookline {

/// What a checkpoint gets right and wrong on the test data.
struct Review {
  struct Mistake {
    /// The file, or the sample's number.
    std::string name;
    /// A classifier's score for its wrong class, or a segmentor's share of wrong pixels.
    double badness;
    int64_t label = 0;
    int64_t predicted = 0;
    /// PNG files: the image, or the image under its mask and under the prediction.
    std::vector<std::string> pictures = {};
  };

  std::string checkpoint;
  std::vector<std::string> class_names;
  bool is_of_pixels = false;
  /// By label and predicted class.
  std::map<std::pair<int64_t, int64_t>, int64_t> counts;
  /// The worst first.
  std::vector<Mistake> mistakes;
};

}  // namespace hookline
