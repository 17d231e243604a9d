#include <hookline/runner/log_buffer.h>

#include <cstring>

#include <hookline/parallel/world.h>

namespace hookline {
namespace {

void call_if_set(const std::shared_ptr<std::function<void()>>& callable) {
  if (callable && *callable) (*callable)();
}

}  // namespace

Scalars LogBuffer::Window::take() {
  call_if_set(before_read_.lock());
  Scalars averages;
  for (const auto& [name, sum] : sums_) {
    if (sum.weight > 0) averages.set(name, sum.total / sum.weight);
  }
  sums_.clear();
  return averages;
}

Scalars LogBuffer::Window::take(const World& world) {
  if (world.size() == 1) return take();
  call_if_set(before_read_.lock());
  // Ranks may have logged different names, so each sum travels with its own.
  std::string packed;
  for (const auto& [name, sum] : std::exchange(sums_, {})) {
    packed.append(reinterpret_cast<const char*>(&sum), sizeof sum).append(name.substr(0, name.find('\0'))) += '\0';
  }
  for (const std::string& theirs : world.all_gather(packed)) {
    for (size_t at = 0; at < theirs.size(); at = theirs.find('\0', at + sizeof(Sum)) + 1) {
      Sum part;
      std::memcpy(&part, &theirs[at], sizeof part);
      Sum& sum = sums_[&theirs[at + sizeof part]];
      sum = {sum.total + part.total, sum.weight + part.weight};
    }
  }
  return take();
}

std::shared_ptr<LogBuffer::Window> LogBuffer::open_window() {
  std::erase_if(windows_, [](const std::weak_ptr<Window>& window) { return window.expired(); });
  auto window = std::make_shared<Window>();
  window->before_read_ = before_read_;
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

void LogBuffer::reserve(std::string_view name) {
  change_sums(name, [](Window::Sum& /*sum*/) {});
}

const Scalars& LogBuffer::latest() const {
  call_if_set(before_read_);
  return latest_;
}

void LogBuffer::add_to_last(std::string_view name, double amount) {
  latest_[name] += amount;
  change_sums(name, [&](Window::Sum& sum) { sum.total += amount * sum.last_weight; });
}

}  // namespace hookline
