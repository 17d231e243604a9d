#pragma once

#include <vector>

#include <hookline/core/batch.h>
#include <hookline/core/config.h>

namespace hookline {

/// "inputs" or "labels", or an error that says how to provide it.
const at::Tensor& field_of(const Batch& batch, const char* name);

/// One int64 class for each row of `scores`, from labels that may be a column, or whole numbers in floating point.
at::Tensor class_indices(const at::Tensor& labels, const at::Tensor& scores);

/// Whether the labels are a probability for each of `scores`, as Mixup makes them.
bool are_soft_labels(const at::Tensor& labels, const at::Tensor& scores);
/// In fp32, from either kind of labels.
at::Tensor as_soft_labels(const at::Tensor& labels, const at::Tensor& scores);

/// In fp32, and in the shape of `values`.
at::Tensor regression_targets(const at::Tensor& labels, const at::Tensor& values);

// Going by the options of a built-in `loss`.
bool is_sigmoid_loss(const Value& loss);
bool is_regression_loss(const Value& loss);

/// How often each label occurs, among those that are `counted`. For bincount, the host would wait.
at::Tensor count_labels(const at::Tensor& labels, int64_t classes, const at::Tensor& counted = {});

/// The `topk` option: one number or a list, each at least 1.
std::vector<int64_t> read_topk(const Config& config, const std::vector<int64_t>& fallback);

/// How many rows have their class among the k highest scores, and above `threshold`. A row with a NaN has not.
at::Tensor count_top_k(const at::Tensor& scores, const at::Tensor& classes, int64_t k,
                       std::optional<double> threshold = std::nullopt);

}  // namespace hookline
