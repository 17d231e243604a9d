#pragma once

#include <string>

#include <ATen/core/Tensor.h>

#include <hookline/parallel/world.h>

namespace hookline {

/// Messages between two ranks, for one thread beside the one that trains. Tensors are contiguous and on the CPU.
class SideChannel {
 public:
  explicit SideChannel(const World& world) : world_(world) {}

  void send(int to, const at::Tensor& tensor) const;
  void send(int to, int64_t number) const;
  void send(int to, const std::string& text) const;

  void receive(int from, const at::Tensor& into) const;
  int64_t receive_number(int from) const;
  std::string receive_text(int from) const;

 private:
  const World& world_;
};

}  // namespace hookline
