#include <hookline/optim/kernels/engine.h>

namespace hookline::kernels {

std::unique_ptr<Engine> make_engine(c10::Device device) {
#ifdef HOOKLINE_CUDA
  if (device.is_cuda()) return make_cuda_engine(device);
#endif
  return device.is_cpu() ? make_cpu_engine() : nullptr;
}

}  // namespace hookline::kernels
