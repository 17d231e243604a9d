#pragma once

namespace hookline {

// Fields that tell a model where an image lies in its tensor. Each has a height and a width for each sample.

/// The size at which a mask is wanted.
inline constexpr const char* kOriginalShapeField = "ori_shape";
/// What a Pad step has added below and to the right. A pipeline fills it in if the sample has it.
inline constexpr const char* kPaddingField = "img_padding_size";
/// The size with which it left the pipeline, in a batch whose collation has padded some images with zeros.
inline constexpr const char* kPadShapeField = "pad_shape";

}  // namespace hookline
