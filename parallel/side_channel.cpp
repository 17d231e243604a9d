#include <hookline/parallel/side_channel.h>

#include <hookline/parallel/bytes.h>
#include <hookline/parallel/groups.h>

namespace hookline {

void SideChannel::send(int to, const at::Tensor& tensor) const {
  std::vector<at::Tensor> message{tensor};
  if (tensor.numel() > 0) world_.groups().side->send(message, to, /*tag=*/0)->wait();
}

void SideChannel::send(int to, int64_t number) const { send(to, at::tensor(number)); }

void SideChannel::send(int to, const std::string& text) const {
  send(to, std::ssize(text));
  send(to, bytes_of(text));
}

void SideChannel::receive(int from, const at::Tensor& into) const {
  if (into.numel() > 0) world_.groups().receive_on_side(into, from);
}

int64_t SideChannel::receive_number(int from) const {
  const at::Tensor number = at::empty({1}, at::kLong);
  receive(from, number);
  return number.item<int64_t>();
}

std::string SideChannel::receive_text(int from) const {
  const at::Tensor bytes = at::empty({receive_number(from)}, at::kByte);
  receive(from, bytes);
  return text_of(bytes);
}

}  // namespace hookline
