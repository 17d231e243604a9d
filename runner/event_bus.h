#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <hookline/runner/hook.h>

namespace hookline {

enum class Fallback : bool { off, on };

/// Delivers events to hooks and callables in order of priority. Not part of the public API.
class EventBus {
 public:
  struct NamedHook {
    std::string id;
    std::shared_ptr<Hook> hook;
  };

  /// Called after each listener that returns, with its hook, or with null for a callable.
  using AfterEach = std::function<void(Hook*)>;
  /// Called with a listener's id and exception. If it returns true, the other listeners get the event all the same.
  using Catcher = std::function<bool(Event, const std::string&, const std::exception_ptr&)>;

  explicit EventBus(Runner& runner);
  ~EventBus();

  // What is added during an event joins when the outermost event ends.
  HookHandle add(NamedHook hook, Priority priority);
  HookHandle add(Event event, Priority priority, std::function<void(Runner&)> callable);

  /// An exception gains the hook's id, the event and the iteration. In `on_exception` it is only logged.
  void emit(Event event, Fallback fallback = Fallback::on, const AfterEach& after_each = nullptr);
  void catch_with(Catcher catcher);

  void trace(std::function<void(const Span&)> observer);
  /// Runs the work, and reports its span if that is wanted.
  void timed(std::string_view name, std::string_view category, const std::function<void()>& work) const;

  bool has(const Hook& hook) const;
  /// `wanted`, or if that is taken "wanted#2" and so on.
  std::string unused_id(const std::string& wanted);
  bool has_listeners(Event event) const;
  /// Whether the event is being delivered, perhaps around another.
  bool is_emitting(Event event) const;
  std::vector<NamedHook> hooks() const;
  /// Who handles each event, in order.
  std::string describe() const;

 private:
  struct Listener;
  struct Signals;
  std::unique_ptr<Signals> signals_;
};

}  // namespace hookline
