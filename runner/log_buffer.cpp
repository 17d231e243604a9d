#include <hookline/runner/log_buffer.h>

namespace hookline {

Scalars LogBuffer::Window::take() {
  Scalars averages;
  for (const auto& [name, sum] : sums_) {
    if (sum.weight > 0) averages.set(name, sum.total / sum.weight);
  }
  sums_.clear();
  return averages;
}

std::shared_ptr<LogBuffer::Window> LogBuffer::open_window() {
  std::erase_if(windows_, [](const std::weak_ptr<Window>& window) { return window.expired(); });
  auto window = std::make_shared<Window>();
  windows_.push_back(window);
  return window;
}

template <class Change>
void LogBuffer::change_sums(std::string_view name, const Change& change) {
  for (const std::weak_ptr<Window>& held : windows_) {
    if (const std::shared_ptr<Window> window = held.lock()) change(window->sums_[name]);
  }
}

void LogBuffer::update(std::string_view name, double value, double weight) {
  latest_.set(name, value);
  change_sums(name, [&](Window::Sum& sum) { sum = {sum.total + value * weight, sum.weight + weight, weight}; });
}

void LogBuffer::set(std::string_view name, double value) {
  latest_.set(name, value);
  change_sums(name, [&](Window::Sum& sum) { sum = {value, 1, 1}; });
}

void LogBuffer::add_to_last(std::string_view name, double amount) {
  latest_[name] += amount;
  change_sums(name, [&](Window::Sum& sum) { sum.total += amount * sum.last_weight; });
}

}  // namespace hookline
