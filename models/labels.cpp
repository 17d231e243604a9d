#include <hookline/models/labels.h>

#include <algorithm>

#include <ATen/TensorOperators.h>
#include <ATen/ops/zeros.h>

#include <hookline/core/device_copies.h>

namespace hookline {

const at::Tensor& field_of(const Batch& batch, const char* name) {
  if (const at::Tensor* field = batch.find(name)) return *field;
  throw Error(concat("the model takes ", in_quotes(name), ", and the batch has ", join(batch.keys()),
                     "; give the dataset a field of that name"));
}

at::Tensor class_indices(const at::Tensor& labels, const at::Tensor& scores) {
  if (scores.dim() != 2 || labels.numel() != scores.size(0)) {
    throw Error(concat("expected one class for each row of scores, got labels of shape ", labels.sizes(),
                       " and scores of shape ", scores.sizes(), "; ",
                       scores.dim() != 2
                           ? "add a GlobalAveragePooling neck, or use a LinearClsHead"
                           : "make the dataset's labels one index a sample, or for a head's soft labels "
                             "make every num_classes their width, and score those with a MultiLabelMetric"));
  }
  // On a GPU, a label out of range would be a device-side assert, after which nothing can be saved.
  const at::Tensor seen = on_host(labels);
  if (seen.is_floating_point() && !seen.equal(seen.round())) {
    throw Error("the labels are not whole numbers; give the index of each sample's class");
  }
  const auto as_indices = [](const at::Tensor& given) {
    return (given.dim() == 1 ? given : given.flatten()).to(at::kLong);
  };
  at::Tensor classes = as_indices(seen);
  const auto indices = classes.accessor<int64_t, 1>();
  for (int64_t row = 0; row < indices.size(0); ++row) {
    if (indices[row] >= 0 && indices[row] < scores.size(1)) continue;
    throw Error(concat(
        "a label is ", indices[row], " and the model has ", scores.size(1),
        " classes; number the labels from 0, or give the model more outputs with num_classes or the last of dims"));
  }
  return labels.is_cpu() ? classes : as_indices(labels);
}

bool are_soft_labels(const at::Tensor& labels, const at::Tensor& scores) {
  return labels.sizes() == scores.sizes() && (scores.size(-1) > 1 || labels.is_floating_point());
}

at::Tensor as_soft_labels(const at::Tensor& labels, const at::Tensor& scores) {
  if (are_soft_labels(labels, scores)) return labels.to(at::kFloat);
  return at::zeros(scores.sizes(), labels.options().dtype(at::kFloat))
      .scatter_(1, class_indices(labels, scores).unsqueeze(1), 1);
}

at::Tensor regression_targets(const at::Tensor& labels, const at::Tensor& values) {
  if (labels.numel() == values.numel()) return labels.to(at::kFloat).reshape(values.sizes());
  throw Error(concat("the model gives values of shape ", values.sizes(), " and the labels have shape ", labels.sizes(),
                     "; give it an output for each target, with num_classes or the last of dims"));
}

bool is_sigmoid_loss(const Value& loss) {
  return loss.get("use_sigmoid") == Value(true) || loss.get("type") == Value("FocalLoss") ||
         loss.get("type") == Value("AsymmetricLoss");
}

bool is_regression_loss(const Value& loss) {
  return std::ranges::count(List{"MSELoss", "L1Loss", "SmoothL1Loss"}, loss.get("type")) > 0;
}

at::Tensor count_labels(const at::Tensor& labels, int64_t classes, const at::Tensor& counted) {
  const at::Tensor amounts = counted.defined() ? counted.to(at::kLong) : at::ones_like(labels);
  return at::zeros({classes}, labels.options()).index_add_(0, labels.flatten(), amounts.flatten());
}

std::vector<int64_t> read_topk(const Config& config, const std::vector<int64_t>& fallback) {
  auto topk = config.get("topk", fallback);
  config.require(!topk.empty() && std::ranges::min(topk) >= 1, "topk", "must be one or more numbers of at least 1");
  return topk;
}

at::Tensor count_top_k(const at::Tensor& scores, const at::Tensor& classes, int64_t k,
                       std::optional<double> threshold) {
  const auto [highest, best] = scores.topk(std::min(k, scores.size(1)), 1);
  const at::Tensor hits = best.eq(classes.unsqueeze(1));
  if (threshold) hits.logical_and_(highest > *threshold);
  return hits.any(1).logical_and(scores.isnan().any(1).logical_not()).sum();
}

}  // namespace hookline
