#pragma once

#include <array>
#include <optional>

#include <hookline/runner/hook.h>

namespace hookline {

struct EventInfo {
  std::string_view name;
  void (Hook::*method)(Runner&);
  /// The generic event that a hook handles in place of this one, if it does not handle this one.
  std::optional<Event> fallback;
};

/// In the order of the enum.
inline constexpr auto kEvents = std::to_array<EventInfo>({
    {"before_run", &Hook::before_run},
    {"before_epoch", &Hook::before_epoch},
    {"before_train_epoch", &Hook::before_train_epoch, Event::before_epoch},
    {"before_iter", &Hook::before_iter},
    {"before_train_iter", &Hook::before_train_iter, Event::before_iter},
    {"before_backward", &Hook::before_backward},
    {"before_optimizer_step", &Hook::before_optimizer_step},
    {"after_optimizer_step", &Hook::after_optimizer_step},
    {"after_train_iter", &Hook::after_train_iter, Event::after_iter},
    {"after_iter", &Hook::after_iter},
    {"after_train_epoch", &Hook::after_train_epoch, Event::after_epoch},
    {"before_val_epoch", &Hook::before_val_epoch, Event::before_epoch},
    {"before_val_iter", &Hook::before_val_iter, Event::before_iter},
    {"after_val_iter", &Hook::after_val_iter, Event::after_iter},
    {"after_val_epoch", &Hook::after_val_epoch, Event::after_epoch},
    {"after_epoch", &Hook::after_epoch},
    {"before_save_checkpoint", &Hook::before_save_checkpoint},
    {"after_load_checkpoint", &Hook::after_load_checkpoint},
    {"on_exception", &Hook::on_exception},
    {"after_run", &Hook::after_run},
});
static_assert(kEvents.size() == static_cast<size_t>(Event::after_run) + 1);

inline const EventInfo& info_of(Event event) { return kEvents.at(static_cast<size_t>(event)); }

/// Whether the hook's class overrides the event's own method.
bool overrides(const Hook& hook, Event event);

}  // namespace hookline
