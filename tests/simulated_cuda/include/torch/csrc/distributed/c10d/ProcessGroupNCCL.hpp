#pragma once

// NCCL's rules, on Gloo. What NCCL would refuse or hang on is an exception.

#include <thread>

#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include <hookline/tests/simulated_cuda/simulated_cuda.h>

namespace c10d {

class ProcessGroupNCCL final : public Backend {
 public:
  struct Options : c10::intrusive_ptr_target {
    static c10::intrusive_ptr<Options> create() { return c10::make_intrusive<Options>(); }
    std::chrono::milliseconds timeout{};
  };

  ProcessGroupNCCL(const c10::intrusive_ptr<Store>& store, int rank, int size,
                   const c10::intrusive_ptr<Options>& options)
      : Backend(rank, size) {
    const auto settings = ProcessGroupGloo::Options::create(options->timeout);
    settings->devices = {ProcessGroupGloo::createDeviceForHostname("127.0.0.1")};
    gloo_ = c10::make_intrusive<ProcessGroupGloo>(store, rank, size, settings);
  }

  /// Gloo's destructor would wait for the collective that was cut short.
  ~ProcessGroupNCCL() override {
    if (is_aborted_) gloo_.release();
  }

  const std::string getBackendName() const override { return "nccl"; }  // NOLINT(readability-const-return-type)
  uint64_t getSequenceNumberForGroup() override { return started_; }
  void shutdown() override {}
  void abort() override { is_aborted_ = true; }

  c10::intrusive_ptr<Work> broadcast(std::vector<at::Tensor>& tensors, const BroadcastOptions& options) override {
    std::vector<at::Tensor> aliases{begin(OpType::BROADCAST, tensors.at(0))};
    return finish(gloo_->broadcast(aliases, options), tensors.front());
  }

  c10::intrusive_ptr<Work> allreduce(std::vector<at::Tensor>& tensors, const AllreduceOptions& options) override {
    std::vector<at::Tensor> aliases{begin(OpType::ALLREDUCE, tensors.at(0))};
    return finish(gloo_->allreduce(aliases, options), tensors.front());
  }

  c10::intrusive_ptr<Work> _allgather_base(at::Tensor& all, at::Tensor& own, const AllgatherOptions& options) override {
    at::Tensor output = checked_whole(all, own);
    at::Tensor input = begin(OpType::_ALLGATHER_BASE, own);
    return finish(gloo_->_allgather_base(output, input, options), all);
  }

  c10::intrusive_ptr<Work> _reduce_scatter_base(at::Tensor& own, at::Tensor& all,
                                                const ReduceScatterOptions& options) override {
    std::vector<at::Tensor> sums{checked_whole(all, own).clone()};
    const at::Tensor output = begin(OpType::_REDUCE_SCATTER_BASE, own);
    c10::intrusive_ptr<Work> done = finish(gloo_->allreduce(sums, {.reduceOp = options.reduceOp}), own);
    output.copy_(sums.front().view({size_, -1})[rank_]);
    return done;
  }

 private:
  struct Done final : Work {
    explicit Done(const at::Tensor& result) { future->markCompleted(std::vector{result}); }
    bool wait(std::chrono::milliseconds /*timeout*/) override { return true; }
    c10::intrusive_ptr<c10::ivalue::Future> getFuture() override { return future; }
    c10::intrusive_ptr<c10::ivalue::Future> future =
        c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
  };

  static at::Tensor checked(const at::Tensor& tensor) {
    TORCH_CHECK(tensor.is_cuda() && tensor.is_non_overlapping_and_dense(), "NCCL: Tensors must be CUDA and dense");
    TORCH_CHECK(tensor.scalar_type() != at::kShort,
                "NCCL: Input tensor data type is not supported: ", tensor.scalar_type());
    return hookline::simulated::host_alias(tensor);
  }

  at::Tensor checked_whole(const at::Tensor& all, const at::Tensor& own) const {
    TORCH_CHECK(all.dtype() == own.dtype() && all.numel() == own.numel() * size_,
                "NCCL: the output does not fit the input");
    return checked(all);
  }

  /// Makes sure that every rank is in the same collective, and on a GPU of its own.
  at::Tensor begin(OpType kind, const at::Tensor& tensor) {
    at::Tensor alias = checked(tensor);
    ++started_;
    hookline::simulated::count_operators();
    at::Tensor own = at::tensor({static_cast<int64_t>(tensor.get_device()), static_cast<int64_t>(kind),
                                 static_cast<int64_t>(tensor.scalar_type()), tensor.numel()},
                                at::kLong);
    at::Tensor all = at::empty({size_ * own.numel()}, at::kLong);
    finish(gloo_->_allgather_base(all, own, {}), own);
    for (int rank = 0; rank < size_; ++rank) {
      const at::Tensor other = all.view({size_, -1})[rank];
      TORCH_CHECK(rank == rank_ || !other[0].equal(own[0]), "NCCL: Duplicate GPU detected");
      TORCH_CHECK(other.slice(0, 1).equal(own.slice(0, 1)), "NCCL would hang: rank ", rank,
                  " is in another collective, or has another type or size");
    }
    return alias;
  }

  c10::intrusive_ptr<Work> finish(const c10::intrusive_ptr<Work>& work, const at::Tensor& result) const {
    while (!work->isCompleted()) {
      TORCH_CHECK(!is_aborted_, "NCCL communicator was aborted");
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
    work->wait();
    return c10::make_intrusive<Done>(result);
  }

  c10::intrusive_ptr<Backend> gloo_;
  std::atomic<uint64_t> started_ = 0;
  std::atomic<bool> is_aborted_ = false;
};

}  // namespace c10d
