#include <hookline/parallel/world.h>

#include <span>

#include <hookline/core/error.h>
#include <hookline/core/log.h>
#include <hookline/core/mapped_tensor.h>
#include <hookline/core/threads.h>
#include <hookline/parallel/bytes.h>
#include <hookline/parallel/groups.h>
#include <hookline/parallel/signals.h>
#include <hookline/parallel/watchdog.h>

namespace hookline {
namespace {

/// Small tensors are broadcast together, in messages of about this size.
constexpr int64_t kBroadcastBytes = int64_t{16} << 20;

void broadcast_flat(const Groups& groups, const at::Tensor& flat) {
  std::vector<at::Tensor> tensors{flat};
  if (flat.numel() > 0) groups.backend_for(flat).broadcast(tensors)->wait();
}

void broadcast_together(const Groups& groups, std::span<const at::Tensor> tensors) {
  std::vector<at::Tensor> pieces;
  for (const at::Tensor& tensor : tensors)
    pieces.push_back(bytes_of(tensor).to(groups.nccl ? groups.device : at::kCPU));
  const at::Tensor message = pieces.size() == 1 ? pieces.front() : at::cat(pieces);
  broadcast_flat(groups, message);
  int64_t offset = 0;
  for (size_t i = 0; i < tensors.size() && groups.gloo->getRank() != 0; offset += pieces[i++].numel()) {
    const at::Tensor piece = message.narrow(0, offset, pieces[i].numel());
    tensors[i].variable_data().copy_(from_bytes(piece, tensors[i].sizes(), tensors[i].scalar_type()));
  }
  std::ranges::for_each(tensors, drop_pages);
}

template <class Exception>
std::exception_ptr with_cause(const Exception& outer, const std::exception_ptr& cause) {
  if (!cause) return std::make_exception_ptr(outer);
  try {
    try {
      std::rethrow_exception(cause);
    } catch (...) {
      std::throw_with_nested(outer);
    }
  } catch (...) {
    return std::current_exception();
  }
}

std::vector<std::vector<double>> rows_of(const at::Tensor& numbers, int count) {
  const int64_t length = numbers.numel() / count;
  std::vector<std::vector<double>> rows;
  for (int index = 0; index < count; ++index) {
    const double* row = numbers.const_data_ptr<double>() + index * length;
    rows.emplace_back(row, row + length);
  }
  return rows;
}

}  // namespace

World::World() = default;

World::World(const Membership& membership, const WorldOptions& options) : membership_(membership) {
  limit_default_threads(membership.local_size);
  const StorePtr store = rendezvous(membership, options.timeout);
  // The watchdog keeps the first connection, with which rank 0 may be serving the store. A wait on the second does not
  // hold it up.
  const StorePtr second = store->clone();
  watchdog_ = std::make_unique<Watchdog>(store, membership, options);
  try {
    groups_ = std::make_unique<Groups>(second, membership, options);
  } catch (...) {
    std::rethrow_exception(report_failure(std::current_exception()));
  }
  watchdog_->watch(groups_.get());
}

World::~World() {
  if (watchdog_) watchdog_->watch(nullptr);
}

uint64_t World::collectives_started() const { return groups_ ? groups_->started() : 0; }

bool World::has_aborted_nccl() const { return groups_ && groups_->has_aborted_nccl; }

std::string World::backend() const {
  if (!groups_) return "";
  return groups_->nccl ? "NCCL" : "Gloo";
}

void World::all_reduce(const at::Tensor& tensor, Reduction reduction) const {
  if (!groups_ || tensor.numel() == 0) return;
  constexpr std::array kOperators{c10d::ReduceOp::SUM, c10d::ReduceOp::MAX, c10d::ReduceOp::MIN};
  std::vector<at::Tensor> dense{tensor.detach().contiguous()};
  groups_->backend_for(tensor).allreduce(dense, {.reduceOp = kOperators.at(static_cast<size_t>(reduction))})->wait();
  if (!tensor.is_contiguous()) tensor.detach().copy_(dense.front());
}

void World::broadcast(const std::vector<at::Tensor>& tensors) const {
  size_t first = 0;
  size_t bytes = 0;
  for (size_t i = 0; groups_ && i < tensors.size(); ++i) {
    bytes += tensors[i].nbytes();
    if (i + 1 < tensors.size() && bytes + tensors[i + 1].nbytes() <= kBroadcastBytes) continue;
    broadcast_together(*groups_, std::span(tensors).subspan(first, i + 1 - first));
    first = i + 1;
    bytes = 0;
  }
}

std::string World::broadcast(const std::string& text) const {
  if (!groups_) return text;
  const at::Tensor length = at::tensor(static_cast<int64_t>(text.size()));
  broadcast_flat(*groups_, length);
  const at::Tensor bytes = rank() == 0 ? bytes_of(text) : at::empty({length.item<int64_t>()}, at::kByte);
  broadcast_flat(*groups_, bytes);
  return text_of(bytes);
}

std::vector<at::Tensor> World::all_gather(const at::Tensor& tensor) const {
  if (!groups_) return {tensor};
  std::vector<std::vector<int64_t>> shapes;
  int64_t longest = 0;
  for (const std::vector<double>& shape :
       all_gather(std::vector<double>(tensor.sizes().begin(), tensor.sizes().end()))) {
    longest = std::max(longest, c10::multiply_integers(shapes.emplace_back(shape.begin(), shape.end())));
  }
  const at::Tensor own = bytes_of(tensor);
  const at::Tensor rows =
      groups_->gather_rows(at::constant_pad_nd(own, {0, longest * tensor.element_size() - own.numel()}));
  std::vector<at::Tensor> tensors;
  tensors.reserve(size());
  for (int from = 0; from < size(); ++from)
    tensors.push_back(from_bytes(rows[from], shapes[from], tensor.scalar_type()));
  return tensors;
}

std::vector<std::string> World::all_gather(const std::string& text) const {
  if (!groups_) return {text};
  std::vector<std::string> texts;
  for (const at::Tensor& bytes : all_gather(bytes_of(text))) texts.push_back(text_of(bytes));
  return texts;
}

std::vector<std::vector<double>> World::all_gather(const std::vector<double>& numbers) const {
  if (!groups_) return {numbers};
  return rows_of(groups_->gather_rows(at::tensor(numbers, at::kDouble)), size());
}

bool World::any(bool condition) const {
  if (!groups_) return condition;
  return std::ranges::any_of(all_gather(std::vector{condition ? 1.0 : 0.0}),
                             [](const auto& row) { return row[0] != 0; });
}

std::exception_ptr World::report_failure(const std::exception_ptr& error) {
  if (!watchdog_) return error;
  if (failure_) return failure_;
  if (groups_) groups_->has_failed = true;
  Failure own{.rank = rank(), .message = concat("rank ", rank(), ": ", message_of(error)), .is_lost = false};
  try {
    std::rethrow_exception(error);
  } catch (const ConfigError&) {
    own.is_config_error = true;
  } catch (...) {
    own.is_config_error = false;
  }
  const Failure first = watchdog_->report(own);
  const std::exception_ptr cause = first.rank == rank() ? error : nullptr;
  failure_ =
      first.is_config_error ? with_cause(ConfigError(first.message), cause) : with_cause(Error(first.message), cause);
  has_lost_a_rank_ = first.is_lost;
  // The last rank is the least likely to have shared a machine with rank 0.
  surviving_rank_ = !first.is_lost ? first.rank : first.rank == 0 ? size() - 1 : 0;
  return failure_;
}

std::vector<std::vector<double>> World::meet_after_failure(const std::vector<double>& numbers) const {
  if (!groups_) return {numbers};
  if (!has_lost_a_rank_ || rank() == surviving_rank_) {
    watchdog_->wait_for_save();
    ask_launcher_for_time();
  }
  try {
    if (!has_lost_a_rank_) {
      at::Tensor own = at::tensor(numbers, at::kDouble);
      at::Tensor all = at::empty({size() * own.numel()}, at::kDouble);
      groups_->side->_allgather_base(all, own)->wait(kTimeToMeet);
      return rows_of(all, size());
    }
  } catch (const std::exception& error) {
    log_to_files(LogLevel::warning, concat("Not every rank is left to save: ", error.what()));
  }
  groups_->disconnect(*groups_->side);
  return {};
}

}  // namespace hookline
