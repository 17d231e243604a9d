#pragma once

#include <cstdint>
#include <string_view>

#include <hookline/core/api.h>

namespace hookline {

/// Each has a method of the same name in Hook.
enum class Event : uint8_t {
  before_run,
  before_epoch,
  before_train_epoch,
  before_iter,
  before_train_iter,
  before_backward,
  before_optimizer_step,
  after_optimizer_step,
  after_train_iter,
  after_iter,
  after_train_epoch,
  before_val_epoch,
  before_val_iter,
  after_val_iter,
  after_val_epoch,
  after_epoch,
  before_save_checkpoint,
  after_load_checkpoint,
  on_exception,
  after_run,
};

HOOKLINE_API std::string_view name_of(Event event);

}  // namespace hookline
