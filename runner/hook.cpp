#include <hookline/runner/hook.h>

#include <hookline/runner/event_table.h>

// These are defined here so that each has one address, by which `overrides` tells it from a subclass's.

namespace hookline {

Hook::~Hook() = default;

Priority Hook::default_priority() const { return Priority::NORMAL; }
bool Hook::handles(Event event) const { return overrides(*this, event); }
void Hook::serialize(State& /*state*/) {}

void Hook::on_register(Runner& /*runner*/) {}
void Hook::before_run(Runner& /*runner*/) {}
void Hook::after_run(Runner& /*runner*/) {}
void Hook::before_epoch(Runner& /*runner*/) {}
void Hook::after_epoch(Runner& /*runner*/) {}
void Hook::before_iter(Runner& /*runner*/) {}
void Hook::after_iter(Runner& /*runner*/) {}
void Hook::before_backward(Runner& /*runner*/) {}
void Hook::before_optimizer_step(Runner& /*runner*/) {}
void Hook::after_optimizer_step(Runner& /*runner*/) {}
void Hook::before_save_checkpoint(Runner& /*runner*/) {}
void Hook::after_load_checkpoint(Runner& /*runner*/) {}
void Hook::on_exception(Runner& /*runner*/) {}

void Hook::before_train_epoch(Runner& runner) { before_epoch(runner); }
void Hook::after_train_epoch(Runner& runner) { after_epoch(runner); }
void Hook::before_val_epoch(Runner& runner) { before_epoch(runner); }
void Hook::after_val_epoch(Runner& runner) { after_epoch(runner); }
void Hook::before_train_iter(Runner& runner) { before_iter(runner); }
void Hook::after_train_iter(Runner& runner) { after_iter(runner); }
void Hook::before_val_iter(Runner& runner) { before_iter(runner); }
void Hook::after_val_iter(Runner& runner) { after_iter(runner); }

}  // namespace hookline
