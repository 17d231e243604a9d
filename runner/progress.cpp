#include <hookline/runner/progress.h>

#include <algorithm>

#include <hookline/core/log.h>

namespace hookline {

void Progress::fit(int64_t length, bool by_epoch, size_t phases) {
  if (epoch_length == 0) {
    epoch = iter / length;
    inner_iter = iter % length;
    is_in_epoch = inner_iter > 0;
  } else if (epoch_length > 0 && epoch_length != length) {
    log_warning("An epoch had ", epoch_length, " batches and now has ", length,
                "; the run goes on at the same fraction of it");
    inner_iter = static_cast<int64_t>(static_cast<double>(inner_iter) / static_cast<double>(epoch_length) *
                                      static_cast<double>(length));
  }
  epoch_length = length;
  inner_iter = std::min(inner_iter, length);
  if (by_epoch) iter = epoch * length + inner_iter;
  if (!by_epoch && inner_iter == length) finish_epoch();
  if (std::cmp_greater_equal(phase, phases)) phase = phase_steps = 0;
}

}  // namespace hookline
