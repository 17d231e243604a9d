#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <ATen/ATen.h>

namespace hookline {

/// A row of numbers for each sample. Only those that are not 0 are kept, as an image has few of many classes.
class TargetRows {
 public:
  void start_row() { starts_.push_back(entries_.size()); }
  /// In the last row.
  void set(int32_t column, float value) {
    widen(column + int64_t{1});
    if (value != 0) entries_.emplace_back(column, value);
  }
  void widen(int64_t to) { width_ = std::max(width_, to); }

  int32_t size() const { return static_cast<int32_t>(starts_.size()); }
  int64_t width() const { return width_; }

  at::Tensor row(size_t index) const {
    at::Tensor numbers = at::zeros({width_}, at::kFloat);
    for (const auto& [column, value] : entries_of(index)) numbers.data_ptr<float>()[column] = value;
    return numbers;
  }

  std::vector<int64_t> positive_columns(size_t index) const {
    std::vector<int64_t> columns;
    for (const auto& [column, value] : entries_of(index)) {
      if (value > 0) columns.push_back(column);
    }
    return columns;
  }

 private:
  using Entry = std::pair<int32_t, float>;

  std::span<const Entry> entries_of(size_t index) const {
    return std::span(entries_)
        .first(index + 1 < starts_.size() ? starts_[index + 1] : entries_.size())
        .subspan(starts_[index]);
  }

  std::vector<Entry> entries_;
  std::vector<size_t> starts_;
  int64_t width_ = 0;
};

}  // namespace hookline
