#include <hookline/tools/cli/review.h>

#include <opencv2/imgproc.hpp>

#include <hookline/data/vision/decode_image.h>
#include <hookline/data/vision/images/png.h>
#include <hookline/recipe/plan.h>
#include <hookline/tools/cli/overlay.h>
#include <hookline/tools/cli/trained_classes.h>

namespace hookline {
namespace {

constexpr size_t kMostMistakes = 24;

/// In RGB. Without a file, it is what the model got, stretched to the range of bytes.
cv::Mat image_of(const std::filesystem::path& file, const at::Tensor& input) {
  at::Tensor pixels;
  if (!file.empty()) {
    pixels = read_image(file, {.mode = ImageReadMode::rgb});
  } else if (input.dim() == 3 && (input.size(0) == 1 || input.size(0) == 3)) {
    pixels = input.to(at::kFloat).expand({3, -1, -1}).permute({1, 2, 0});
    pixels = (255 * (pixels - pixels.min()) / (pixels.max() - pixels.min()).clamp_min(1e-12)).to(at::kByte);
  } else {
    return {};
  }
  pixels = pixels.contiguous();
  return cv::Mat(static_cast<int>(pixels.size(0)), static_cast<int>(pixels.size(1)), CV_8UC3, pixels.data_ptr())
      .clone();
}

cv::Mat thumbnail_of(const cv::Mat& image, int side, int interpolation = cv::INTER_AREA) {
  const double factor = std::min(1.0, 1.0 * side / std::max(image.cols, image.rows));
  cv::Mat small;
  cv::resize(image, small, {std::max(cvRound(image.cols * factor), 1), std::max(cvRound(image.rows * factor), 1)}, 0, 0,
             interpolation);
  return small;
}

class Reviewer {
 public:
  Reviewer(Review& review, const DeferredLoader& loader, List palette, int64_t ignored)
      : review_(review), loader_(loader), palette_(std::move(palette)), ignored_(ignored) {}

  void add(const at::Tensor& predictions, const Batch& batch) {
    const at::Tensor* labels = batch.find("labels");
    review_.is_of_pixels = predictions.dim() > 2;
    if (labels == nullptr || labels->is_floating_point() || predictions.dim() < 2 ||
        (!review_.is_of_pixels && labels->numel() != predictions.size(0))) {
      throw ConfigError(
          "--checkpoint: a report shows the mistakes of classifiers with one label a sample, and of built-in "
          "segmentors; leave it out, and use hookline test");
    }
    if (predictions.isnan().any().item<bool>())
      throw Error(review_.checkpoint + ": its scores are NaN, as the run has diverged; name an earlier checkpoint");
    for (int64_t row = 0; row < predictions.size(0); ++row, ++index_) {
      input_ = batch.contains("inputs") ? batch.at("inputs")[row] : at::empty({0});
      review_.is_of_pixels ? add_mask(predictions[row], (*labels)[row])
                           : add_class(predictions[row], (*labels)[row].item<int64_t>());
    }
  }

 private:
  void add_class(const at::Tensor& given, int64_t label) {
    const at::Tensor scores = (given.lt(0) | given.gt(1)).any().item<bool>() ? given.softmax(0) : given;
    const auto predicted = scores.argmax().item<int64_t>();
    ++review_.counts[{label, predicted}];
    Review::Mistake* mistake = label != predicted ? keep(scores.max().item<double>()) : nullptr;
    if (mistake == nullptr) return;
    std::tie(mistake->label, mistake->predicted) = std::pair(label, predicted);
    if (const cv::Mat image = image_of(loader_.sample_file(index_), input_); !image.empty())
      mistake->pictures = {encode_png(thumbnail_of(image, 128))};
  }

  void add_mask(const at::Tensor& given, const at::Tensor& mask) {
    constexpr int64_t kLabels = 256;
    const at::Tensor padded = given.dim() == 3 ? given.argmax(0) : given;
    const auto own = [&](const at::Tensor& maps) {
      const auto side = [&](int64_t other) { return padded.select(other, 0).ge(0).sum().item<int64_t>(); };
      return maps.reshape(padded.sizes()).narrow(0, 0, side(1)).narrow(1, 0, side(0)).to(at::kByte).contiguous();
    };
    const at::Tensor predicted = own(padded);
    const at::Tensor truth = own(mask);
    const at::Tensor is_counted = (truth != kLabels - 1) & (truth != ignored_);
    const at::Tensor cells = (truth.to(at::kLong) * kLabels + predicted).masked_select(is_counted).bincount();
    for (const at::Tensor& cell : cells.nonzero().flatten().unbind()) {
      const auto place = cell.item<int64_t>();
      review_.counts[{place / kLabels, place % kLabels}] += cells[place].item<int64_t>();
    }
    const auto wrong = (((truth != predicted) & is_counted).sum() / is_counted.sum().clamp_min(1)).item<double>();
    Review::Mistake* mistake = wrong > 0 ? keep(wrong) : nullptr;
    if (mistake == nullptr) return;
    const cv::Size size(static_cast<int>(truth.size(1)), static_cast<int>(truth.size(0)));
    cv::Mat image = image_of(loader_.sample_file(index_), input_);
    if (image.size() != size) image = image_of({}, input_);  // The pipeline has moved the mask with it.
    if (image.empty()) return;
    for (const at::Tensor& labels : {truth, predicted}) {
      const cv::Mat small = thumbnail_of(cv::Mat(size, CV_8U, labels.data_ptr()), 224, cv::INTER_NEAREST);
      cv::Mat under;
      cv::resize(image, under, small.size(), 0, 0, cv::INTER_AREA);
      mistake->pictures.push_back(encode_png(overlay_of(under, small, colours_of(palette_), 0.5)));
    }
  }

  /// Null unless it is among the worst so far.
  Review::Mistake* keep(double badness) {
    std::vector<Review::Mistake>& kept = review_.mistakes;
    const auto place =
        std::ranges::upper_bound(kept, badness, std::greater(), &Review::Mistake::badness) - kept.begin();
    if (std::cmp_greater_equal(place, kMostMistakes)) return nullptr;
    if (kept.size() == kMostMistakes) kept.pop_back();
    const std::string file = loader_.sample_file(index_);
    return &*kept.insert(kept.begin() + place, {file.empty() ? concat("sample ", index_) : file, badness});
  }

  Review& review_;
  const DeferredLoader& loader_;
  List palette_;
  int64_t ignored_;
  int64_t index_ = 0;
  at::Tensor input_;
};

}  // namespace

Review Recipe::review(const std::string& checkpoint) {
  const std::unique_ptr<Runner> runner = plan_->make_test_runner();
  const Dict meta = runner->load_weights(checkpoint, MissingWeights::refuse);
  const Plan::PlannedTest& planned = plan_->tests.front();
  DeferredLoader& loader = *planned.loader;
  Review review{.checkpoint = checkpoint, .class_names = trained_classes(meta)};
  loader.keep_order();
  loader.open(*runner, review.class_names);
  if (review.class_names.empty()) review.class_names = loader.class_names();
  const Value ignored = innermost_dataset(planned.data.dataset, *plan_->registries).peek().get("ignore_index");
  Reviewer reviewer(review, loader, trained_palette(meta, loader.palette()),
                    ignored.is_number() ? ignored.integer() : UINT8_MAX);
  loader.start({});
  for (int64_t index = 0; index < loader.size(); ++index) {
    const Batch batch = loader.next();
    const at::Tensor predictions = runner->predict(batch);
    reviewer.add(predictions.defined() ? predictions.cpu() : at::empty({0}), batch);
  }
  loader.stop();
  return review;
}

}  // namespace hookline
