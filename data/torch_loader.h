#pragma once

#include <memory>
#include <optional>
#include <utility>

#include <hookline/data/loader.h>

namespace hookline {

/// Turns a stacked `torch::data::Example` into the fields "inputs" and "labels".
struct ExampleToBatch {
  template <class Example>
  Batch operator()(const Example& example) const {
    return {{"inputs", example.data}, {"labels", example.target}};
  }
};

/// Lets a runner read from what `torch::data::make_data_loader` returns. Such a loader cannot seek and draws its order
/// from LibTorch's global generator, so a resume within an epoch is exact only if it does not shuffle.
template <class Inner, class Convert>
class TorchLoader final : public Loader {
 public:
  /// Without `batches`, one pass is made to count them.
  TorchLoader(std::unique_ptr<Inner> inner, Convert convert, std::optional<int64_t> batches)
      : inner_(std::move(inner)), convert_(std::move(convert)), size_(batches.value_or(0)) {
    if (batches) return;
    for (auto position = inner_->begin(); position != inner_->end(); ++position) ++size_;
  }

  int64_t size() const override { return size_; }

  void start(const Pass& pass) override {
    // LibTorch refuses to begin a pass until the last one is exhausted.
    while (position_ && *position_ != inner_->end()) ++*position_;
    position_.emplace(inner_->begin());
    for (int64_t skipped = 0; skipped < pass.first_batch; ++skipped) next();
  }

  Batch next() override {
    if (!position_ || *position_ == inner_->end())
      throw Error(concat("the loader ended before its ", size_, " batches"));
    Batch batch = convert_(**position_);
    ++*position_;
    return batch;
  }

 private:
  std::unique_ptr<Inner> inner_;
  Convert convert_;
  int64_t size_;
  std::optional<decltype(std::declval<Inner&>().begin())> position_;
};

template <class Inner, class Convert = ExampleToBatch>
std::shared_ptr<Loader> adapt_loader(std::unique_ptr<Inner> loader, Convert convert = {},
                                     std::optional<int64_t> batches = std::nullopt) {
  return std::make_shared<TorchLoader<Inner, Convert>>(std::move(loader), std::move(convert), batches);
}

}  // namespace hookline
