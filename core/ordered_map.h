#pragma once

#include <any>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include <hookline/core/error.h>
#include <hookline/core/text.h>

namespace hookline {

/// What a map holds besides its items.
template <class T>
struct MapAttributes {};

/// Samples and batches are maps of tensors, and these are what else they can carry.
template <>
struct MapAttributes<at::Tensor> {
  /// For a batch whose first field does not have a row for each sample.
  std::optional<int64_t> num_samples;
  /// Whatever is no tensor. The runner passes it on to the model, hooks and stateful metrics, and never looks inside.
  std::any payload;
};

/// Values by name, in the order of insertion, like a Python dict.
template <class T>
class OrderedMap : public MapAttributes<T> {
 public:
  using Item = std::pair<std::string, T>;
  using value_type = Item;

  OrderedMap() = default;
  OrderedMap(std::initializer_list<Item> items) {
    for (const Item& item : items) set(item.first, item.second);
  }

  /// Null if there is no such key.
  const T* find(std::string_view key) const {
    const size_t at = position(key);
    return at < items_.size() ? &items_[at].second : nullptr;
  }
  T* find(std::string_view key) { return const_cast<T*>(std::as_const(*this).find(key)); }
  bool contains(std::string_view key) const { return find(key) != nullptr; }

  /// Throws an Error that lists the keys if there is no such key.
  const T& at(std::string_view key) const {
    if (const T* value = find(key)) return *value;
    throw Error(concat("nothing is named ", in_quotes(key), "; ", suggest(key, keys())));
  }
  T& at(std::string_view key) { return const_cast<T&>(std::as_const(*this).at(key)); }

  T& operator[](std::string_view key) {
    T* value = find(key);
    return value != nullptr ? *value : set(key, T{});
  }

  /// A key that exists keeps its place.
  T& set(std::string_view key, T value) {
    if (T* old = find(key)) return *old = std::move(value);
    items_.emplace_back(std::string(key), std::move(value));
    extend_index();
    return items_.back().second;
  }

  void erase(std::string_view key) {
    if (std::erase_if(items_, [&](const Item& item) { return item.first == key; }) == 0) return;
    index_.clear();
    extend_index();
  }

  void clear() { *this = OrderedMap(); }

  std::vector<std::string> keys() const {
    std::vector<std::string> names;
    names.reserve(items_.size());
    for (const Item& item : items_) names.push_back(item.first);
    return names;
  }

  size_t size() const { return items_.size(); }
  bool empty() const { return items_.empty(); }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }
  auto begin() { return items_.begin(); }
  auto end() { return items_.end(); }

 private:
  // Batches and losses have a few keys, for which a scan beats a hash table.
  static constexpr size_t kLongestScan = 16;

  size_t position(std::string_view key) const {
    if (items_.size() > kLongestScan) {
      const auto found = index_.find(std::string(key));
      return found == index_.end() ? items_.size() : found->second;
    }
    size_t at = 0;
    while (at < items_.size() && items_[at].first != key) ++at;
    return at;
  }

  void extend_index() {
    if (items_.size() <= kLongestScan) return;
    for (size_t at = index_.size(); at < items_.size(); ++at) index_.emplace(items_[at].first, at);
  }

  std::vector<Item> items_;
  std::unordered_map<std::string, size_t> index_;
};

/// Named numbers: metrics, and what is logged.
using Scalars = OrderedMap<double>;

}  // namespace hookline
