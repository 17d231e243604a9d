#pragma once

#include <string>

namespace hookline {

/// The address behind a name such as torchvision://resnet50, open-mmlab://resnet50_v1c or mmcls://mobilenet_v2. A path
/// or an http(s) URL stays as it is, and any other name is an Error.
std::string url_of_named_weights(const std::string& source);

/// What comes before the names of the weights that are meant: an mmcls:// name stands for its classifier's backbone.
inline std::string prefix_of_named_weights(const std::string& source) {
  return source.starts_with("mmcls://") ? "backbone." : "";
}

}  // namespace hookline
