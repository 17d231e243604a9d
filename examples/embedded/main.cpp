// A runner around your own module, data and optimizer, with no config and no registry.

#include <torch/torch.h>

#include <hookline/core/model.h>
#include <hookline/data/data_loader.h>
#include <hookline/data/tensor_dataset.h>
#include <hookline/hooks/loggers/text_logger_hook.h>
#include <hookline/hooks/optimizer_hook.h>
#include <hookline/optim/torch_optimizer.h>

int main() try {
  using namespace hookline;
  torch::manual_seed(0);
  torch::nn::Sequential net(torch::nn::Linear(1, 32), torch::nn::Tanh(), torch::nn::Linear(32, 1));
  const auto loss = [&](const Batch& batch) {
    return Losses{{"loss", torch::mse_loss(net->forward(batch.at("x")), batch.at("y"))}};
  };
  const torch::Tensor x = torch::linspace(-3, 3, 512).unsqueeze(1);
  const auto data = std::make_shared<TensorDataset>(TensorMap{{"x", x}, {"y", x.sin()}});

  Runner runner(adapt_module(net.ptr(), loss), {.length = RunLength::epochs(100)});
  runner.add_optimizer(adapt_optimizer(std::make_shared<torch::optim::Adam>(net->parameters(), 0.01)));
  runner.register_hook(make<OptimizerHook>({{"grad_clip", Dict{{"max_norm", 1.0}}}}));
  runner.register_hook(make<TextLoggerHook>({{"interval", 16}}));
  runner.on(Event::after_train_epoch, Priority::LOW, [](Runner& now) {
    if (now.loss() < 1e-3) now.request_stop("the sine is learned");
  });
  runner.run(std::make_shared<DataLoader>(data, LoaderOptions{.batch_size = 32}));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
