#include <hookline/data/vision/annotation_tensors.h>

#include <ATen/ATen.h>

#include <hookline/data/vision/images/picture.h>

namespace hookline {
namespace {

/// A type that OpenCV moves, and that holds the field's numbers.
c10::ScalarType type_for(const at::Tensor& field, FieldRole role) {
  if (role != FieldRole::boxes && (field.scalar_type() == at::kByte || field.scalar_type() == at::kBool))
    return at::kByte;
  return role == FieldRole::mask && !field.is_floating_point() ? at::kInt : at::kFloat;
}

int depth_of(c10::ScalarType type) { return type == at::kByte ? CV_8U : type == at::kInt ? CV_32S : CV_32F; }

cv::Mat matrix_of(const at::Tensor& plane, c10::ScalarType type) {
  const int channels = plane.dim() == 3 ? static_cast<int>(plane.size(2)) : 1;
  cv::Mat matrix(static_cast<int>(plane.size(0)), static_cast<int>(plane.size(1)),
                 CV_MAKETYPE(depth_of(type), channels));
  if (plane.numel() > 0) at::from_blob(matrix.data, plane.sizes(), type).copy_(plane);
  return matrix;
}

bool is_stack(const at::Tensor& field, FieldRole role) { return role == FieldRole::mask && field.dim() == 3; }

void require_fit(const std::string& name, const at::Tensor& field, FieldRole role, cv::Size size) {
  if (role == FieldRole::boxes) {
    if (field.dim() == 2 && field.size(1) == 4 && field.is_floating_point()) return;
    throw Error(
        concat(in_quotes(name), " is ", field.scalar_type(), field.sizes(), "; give boxes as count x 4 floats"));
  }
  const int64_t rows = is_stack(field, role) ? 1 : 0;
  if ((field.dim() == 2 || field.dim() == 3) && field.size(rows) == size.height && field.size(rows + 1) == size.width)
    return;
  throw Error(concat(in_quotes(name), " has shape ", field.sizes(), " and the image has ", size.height, " x ",
                     size.width, " pixels; give it as ",
                     role == FieldRole::mask ? "[count x] height x width" : "height x width [x channels]"));
}

}  // namespace

void attach_annotations(const Sample& sample, const FieldRoles& roles, Picture& picture) {
  for (const auto& [name, role] : roles) {
    const at::Tensor* field = sample.find(name);
    if (field == nullptr) continue;
    require_fit(name, *field, role, picture.size());
    for (const at::Tensor& plane : is_stack(*field, role) ? field->unbind() : std::vector{*field})
      picture.annotations().items().push_back({role, matrix_of(plane, type_for(*field, role))});
  }
}

void detach_annotations(Picture& picture, const FieldRoles& roles, Sample& sample) {
  auto item = picture.annotations().items().begin();
  for (const auto& [name, role] : roles) {
    at::Tensor* field = sample.find(name);
    if (field == nullptr) continue;
    std::vector<int64_t> shape = field->sizes().vec();
    const size_t rows = is_stack(*field, role) ? 1 : 0;
    if (role != FieldRole::boxes)
      std::tie(shape[rows], shape[rows + 1]) = std::pair(picture.size().height, picture.size().width);
    const at::Tensor moved = at::empty(shape, field->options());
    for (const at::Tensor& plane : rows == 1 ? moved.unbind() : std::vector{moved}) {
      const cv::Mat values = item++->values.clone();  // A crop has gaps between its rows.
      if (plane.numel() == 0) continue;
      const at::Tensor numbers = at::from_blob(values.data, plane.sizes(), type_for(*field, role));
      plane.copy_(plane.scalar_type() == at::kBool ? numbers == 1 : numbers);  // Padding belongs to no instance.
    }
    *field = moved;
  }
  picture.annotations().items().clear();
}

}  // namespace hookline
