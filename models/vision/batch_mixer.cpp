#include <hookline/models/vision/batch_mixer.h>

#include <algorithm>
#include <cmath>

#include <ATen/ATen.h>

#include <hookline/core/device_copies.h>
#include <hookline/models/labels.h>
#include <hookline/models/options.h>

namespace hookline {
namespace {

using Mix = std::function<double(at::Tensor&, const at::Tensor&)>;

/// From `low` to `high` - 1, or `low` if there is none.
int64_t draw_between(int64_t low, int64_t high) {
  return high > low ? at::randint(low, high, {}).item<int64_t>() : low;
}

/// From the symmetric Beta distribution.
double draw_lambda(double alpha) { return at::_sample_dirichlet(at::full({2}, alpha, at::kDouble))[0].item<double>(); }

double read_alpha(const Config& config) {
  const auto alpha = read_number(config, "alpha");
  config.require(alpha > 0, "alpha", "must be above 0");
  return alpha;
}

Mix read_mixup(const Config& config) {
  return [alpha = read_alpha(config)](at::Tensor& images, const at::Tensor& partners) {
    const double lambda = draw_lambda(alpha);
    images = at::lerp(partners, images, lambda);
    return lambda;
  };
}

/// The box has lambda's complement of the area before the edges cut it, or with `cutmix_minmax` sides within those
/// fractions.
Mix read_cutmix(const Config& config) {
  const auto sides = config.get<std::vector<double>>("cutmix_minmax", {});
  config.require(sides.empty() || (sides.size() == 2 && 0 <= sides[0] && sides[0] <= sides[1] && sides[1] <= 1),
                 "cutmix_minmax", "must be [low, high], from 0 to 1");
  return [sides, alpha = read_alpha(config), corrects = config.get("correct_lam", true)](at::Tensor& images,
                                                                                         const at::Tensor& partners) {
    if (images.dim() < 3) {
      throw Error(
          concat("CutMix takes images, and got a batch of shape ", images.sizes(), "; remove it from the augments"));
    }
    const double lambda = draw_lambda(alpha);
    images = images.clone();
    at::Tensor box = images;
    at::Tensor patch = partners;
    for (const int64_t dim : {-2, -1}) {
      const int64_t extent = images.size(dim);
      const auto part = [&](double fraction) { return static_cast<int64_t>(static_cast<double>(extent) * fraction); };
      const int64_t length =
          sides.empty() ? part(std::sqrt(1 - lambda)) / 2 * 2 : draw_between(part(sides[0]), part(sides[1]));
      const int64_t start = sides.empty() ? draw_between(0, extent) - length / 2 : draw_between(0, extent - length);
      box = box.slice(dim, std::max<int64_t>(start, 0), start + length);
      patch = patch.slice(dim, std::max<int64_t>(start, 0), start + length);
    }
    box.copy_(patch);
    return corrects || !sides.empty() ? 1 - static_cast<double>(box.numel()) / static_cast<double>(images.numel())
                                      : lambda;
  };
}

}  // namespace

BatchMixer::BatchMixer(const Config& config)
    : pairs_in_reverse_(config.choice("pairing", {"random", "reverse"}) == "reverse"),
      smoothing_(read_rate(config, "label_smoothing")) {
  const auto entries = config.get<std::vector<Config>>("augments", {});
  const auto chances = config.get<std::vector<double>>("probs", {});
  config.require(chances.empty() || chances.size() == entries.size(), "probs", "must have one number for each augment");
  double total = 0;
  for (const Config& entry : entries) {
    const std::string type = entry.choice("type", {"Mixup", "CutMix", "BatchMixup", "BatchCutMix", "Identity"});
    const double chance =
        chances.empty() ? entry.get("prob", 1.0 / static_cast<double>(entries.size())) : chances[augments_.size()];
    entry.require(chance >= 0 && (total += chance) <= 1 + 1e-9, "prob", "the probabilities must add up to 1 or less");
    if (entry.get_optional<Config>("num_classes")) classes_ = read_count(entry, "num_classes");
    augments_.push_back({type == "Identity"      ? nullptr
                         : contains(type, "Cut") ? read_cutmix(entry)
                                                 : read_mixup(entry),
                         chance});
  }
}

std::pair<at::Tensor, at::Tensor> BatchMixer::mix(const at::Tensor& images, const at::Tensor& labels,
                                                  int64_t classes) const {
  const int64_t samples = images.size(0);
  const at::Tensor soft_labels = as_soft_labels(labels, at::empty({samples, classes}, at::kMeta)) * (1 - smoothing_) +
                                 smoothing_ / static_cast<double>(classes);
  auto draw = at::rand({}, at::kDouble).item<double>();
  const auto chosen =
      std::ranges::find_if(augments_, [&](const Augment& augment) { return (draw -= augment.chance) < 0; });
  if (chosen == augments_.end() || !chosen->mix) return {images, soft_labels};
  const at::Tensor order =
      upload(pairs_in_reverse_ ? at::arange(samples).flip(0) : at::randperm(samples, at::kLong), images.device());
  at::Tensor mixed = images;
  const double kept = chosen->mix(mixed, images.index({order}));
  return {mixed, at::lerp(soft_labels.index({order}), soft_labels, kept)};
}

}  // namespace hookline
