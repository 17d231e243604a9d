#pragma once

// Between a sample's masks and boxes, and the annotations of its picture.

#include <hookline/core/dataset.h>

namespace hookline {

class Picture;

/// Copies them. Throws unless they fit the picture.
void attach_annotations(const Sample& sample, const FieldRoles& roles, Picture& picture);
/// Each field keeps its type and its number of axes.
void detach_annotations(Picture& picture, const FieldRoles& roles, Sample& sample);

}  // namespace hookline
