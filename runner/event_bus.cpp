#include <hookline/runner/event_bus.h>

#include <iomanip>
#include <unordered_map>
#include <unordered_set>

#include <boost/signals2/dummy_mutex.hpp>
#include <boost/signals2/signal.hpp>
#include <boost/signals2/signal_type.hpp>

#include <hookline/core/scope_exit.h>
#include <hookline/runner/event_table.h>

namespace hookline {
namespace {

namespace signals2 = boost::signals2;

// Events are emitted on one thread only.
using Signal = signals2::signal_type<void(Fallback, const EventBus::AfterEach&),
                                     signals2::keywords::mutex_type<signals2::dummy_mutex>>::type;

}  // namespace

struct EventBus::Listener {
  std::string id;
  Priority priority;
  /// Either a hook, or a callable and its event.
  std::shared_ptr<Hook> hook;
  std::function<void(Runner&)> callable;
  Event event = Event::before_run;
  std::vector<signals2::scoped_connection> connections;
  bool is_removed = false;

  bool handles(Event wanted) const { return hook ? hook->handles(wanted) : wanted == event; }

  /// The event that this listener handles when `emitted` is emitted: that one, its fallback event, or none.
  std::optional<Event> handled_as(Event emitted) const {
    if (handles(emitted)) return emitted;
    const std::optional<Event> generic = info_of(emitted).fallback;
    return generic && handles(*generic) ? generic : std::nullopt;
  }
};

struct EventBus::Signals {
  HookHandle add(const std::shared_ptr<Listener>& listener) {
    waiting.push_back(listener);
    if (listener->hook) {
      ids.insert(listener->id);
      hooks.insert(listener->hook.get());
    }
    if (emitting.empty()) settle();
    // Only this object keeps a listener alive.
    return HookHandle([this, weak = std::weak_ptr(listener)] {
      if (const std::shared_ptr<Listener> held = weak.lock()) remove(*held);
    });
  }

  void remove(Listener& listener) {
    if (std::exchange(listener.is_removed, true)) return;
    listener.connections.clear();
    has_removed = true;
    if (!listener.hook) return;
    ids.erase(listener.id);
    hooks.erase(listener.hook.get());
    copies.clear();
  }

  /// Between events, when no listener's code is running.
  void settle() {
    for (const std::shared_ptr<Listener>& listener : std::exchange(waiting, {})) {
      if (!listener->is_removed) connect(*listeners.emplace_back(listener));
    }
    if (!std::exchange(has_removed, false)) return;
    runner.run_deferred();  // Some may be of a hook that is about to end.
    std::erase_if(listeners, [](const std::shared_ptr<Listener>& listener) { return listener->is_removed; });
  }

  void connect(Listener& listener) {
    for (size_t index = 0; index < kEvents.size(); ++index) {
      const auto emitted = static_cast<Event>(index);
      const std::optional<Event> handled = listener.handled_as(emitted);
      if (!handled) continue;
      const auto slot = [this, &listener, emitted, handled = *handled](Fallback fallback, const AfterEach& after_each) {
        if (handled == emitted || fallback == Fallback::on) deliver(listener, emitted, handled, after_each);
      };
      listener.connections.emplace_back(by_event.at(index).connect(listener.priority.value(), slot));
    }
  }

  template <class Work>
  void timed(std::string_view name, std::string_view category, const Work& work) {
    if (!observer) return work();
    const Span::Clock::time_point begin = Span::Clock::now();
    work();
    if (observer) observer({std::string(name), std::string(category), begin, Span::Clock::now()});
  }

  void deliver(const Listener& listener, Event emitted, Event handled, const AfterEach& after_each) {
    try {
      timed(listener.id, name_of(emitted), [&] {
        listener.hook ? std::invoke(info_of(handled).method, *listener.hook, runner) : listener.callable(runner);
      });
      if (after_each) after_each(listener.hook.get());
    } catch (...) {
      const std::string context = concat(listener.id, " failed in ", name_of(emitted), " at ", runner.position());
      if (emitted == Event::on_exception) return log_warning(context, ": ", message_of(std::current_exception()));
      try {
        rethrow_with_context(context);
      } catch (...) {
        if (!catcher || !catcher(emitted, listener.id, std::current_exception())) throw;
      }
    }
  }

  Runner& runner;
  std::array<Signal, kEvents.size()> by_event;
  std::vector<std::shared_ptr<Listener>> listeners;
  std::vector<std::shared_ptr<Listener>> waiting;
  bool has_removed = false;
  // So that adding a hook takes no longer when there are many.
  std::unordered_set<std::string> ids;
  std::unordered_set<const Hook*> hooks;
  std::unordered_map<std::string, int> copies;
  std::vector<Event> emitting;
  std::function<void(const Span&)> observer;
  Catcher catcher;
};

EventBus::EventBus(Runner& runner) : signals_(new Signals{runner}) {}
EventBus::~EventBus() = default;

HookHandle EventBus::add(NamedHook hook, Priority priority) {
  return signals_->add(std::make_shared<Listener>(Listener{std::move(hook.id), priority, std::move(hook.hook)}));
}

HookHandle EventBus::add(Event event, Priority priority, std::function<void(Runner&)> callable) {
  return signals_->add(std::make_shared<Listener>(Listener{"a lambda", priority, nullptr, std::move(callable), event}));
}

bool EventBus::has(const Hook& hook) const { return signals_->hooks.contains(&hook); }

std::string EventBus::unused_id(const std::string& wanted) {
  if (!signals_->ids.contains(wanted)) return wanted;
  int& copy = signals_->copies.try_emplace(wanted, 2).first->second;
  while (signals_->ids.contains(concat(wanted, '#', copy))) ++copy;
  return concat(wanted, '#', copy);
}

void EventBus::trace(std::function<void(const Span&)> observer) { signals_->observer = std::move(observer); }

void EventBus::timed(std::string_view name, std::string_view category, const std::function<void()>& work) const {
  signals_->timed(name, category, work);
}

void EventBus::catch_with(Catcher catcher) { signals_->catcher = std::move(catcher); }

void EventBus::emit(Event event, Fallback fallback, const AfterEach& after_each) {
  signals_->emitting.push_back(event);
  const ScopeExit leave([&] {
    signals_->emitting.pop_back();
    if (signals_->emitting.empty()) signals_->settle();
  });
  signals_->by_event.at(static_cast<size_t>(event))(fallback, after_each);
}

bool EventBus::has_listeners(Event event) const { return !signals_->by_event.at(static_cast<size_t>(event)).empty(); }

bool EventBus::is_emitting(Event event) const { return std::ranges::count(signals_->emitting, event) > 0; }

std::vector<EventBus::NamedHook> EventBus::hooks() const {
  std::vector<NamedHook> hooks;
  for (const auto* listeners : {&signals_->listeners, &signals_->waiting}) {
    for (const std::shared_ptr<Listener>& listener : *listeners) {
      if (listener->hook && !listener->is_removed) hooks.push_back({listener->id, listener->hook});
    }
  }
  return hooks;
}

std::string EventBus::describe() const {
  std::vector<std::shared_ptr<Listener>> ordered = signals_->listeners;
  std::ranges::stable_sort(ordered, {}, [](const auto& listener) { return listener->priority.value(); });
  std::string text;
  for (size_t index = 0; index < kEvents.size(); ++index) {
    const auto event = static_cast<Event>(index);
    // The generic events are listed under the events whose fallback they are.
    if (std::ranges::count(kEvents, event, &EventInfo::fallback) > 0) continue;
    std::vector<std::string> names;
    for (const std::shared_ptr<Listener>& listener : ordered) {
      if (listener->is_removed || !listener->handled_as(event)) continue;
      names.push_back(concat(listener->id, " (", listener->priority.name(), ")"));
    }
    if (!names.empty()) text += concat("\n  ", std::left, std::setw(24), concat(name_of(event), ':'), join(names));
  }
  return text;
}

}  // namespace hookline
