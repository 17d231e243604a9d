// The optimizers of torch.optim that have no fused kernel here, with its options, formulas and names of state.

#include <ATen/ATen.h>

#include <hookline/optim/builtins.h>
#include <hookline/optim/optimizer.h>
#include <hookline/optim/option_reader.h>
#include <hookline/optim/precision.h>

namespace hookline {
namespace {

/// The arguments of one parameter's update.
struct UpdateStep {
  double option(std::string_view name) const { return group.number(name); }
  double item(std::string_view name, size_t index) const { return group.options.at(name).list().at(index).real(); }
  /// How much of a mean that decays by this beta has built up.
  double correction(size_t beta) const { return 1 - std::pow(item("betas", beta), count); }

  at::Tensor buffer(std::string_view name, double start = 0) const {
    const bool is_new = !state.buffers.contains(name);
    const at::Tensor values = as_real(state.buffer(name));
    return is_new && start != 0 ? values.fill_(start) : values;
  }

  /// A number that is kept with the state.
  const at::Tensor& scalar(std::string_view name, double start) const {
    return state.buffers.contains(name) ? state.buffers.at(name)
                                        : state.buffers.set(name, at::full({}, start, weight.options()));
  }

  /// Adam's, after this gradient.
  std::pair<at::Tensor, at::Tensor> moments() const {
    return {buffer("exp_avg").lerp_(grad, 1 - item("betas", 0)),
            buffer("exp_avg_sq").mul_(item("betas", 1)).addcmul_(grad, grad, 1 - item("betas", 1))};
  }

  at::Tensor weight;
  /// With the weight decay, unless that is decoupled.
  at::Tensor grad;
  ParamState& state;
  const ParamGroup& group;
  /// From 1.
  double count;
};

class ElementwiseOptimizer final : public Optimizer {
 public:
  using Rule = void (*)(const UpdateStep&);

  ElementwiseOptimizer(Dict defaults, Rule rule) : Optimizer(std::move(defaults)), rule_(rule) {}

  bool can_update_shards() const override { return true; }

 protected:
  void update(const at::Tensor& weight, const at::Tensor& grad, ParamState& state, const ParamGroup& group) override {
    at::Tensor direction = group.flag("maximize") ? grad.neg() : grad;
    if (const Value* decay = group.options.find("weight_decay"); decay != nullptr && decay->real() != 0) {
      const Value* is_decoupled = group.options.find("decoupled_weight_decay");
      if (is_decoupled != nullptr && is_decoupled->boolean()) {
        weight.mul_(1 - group.lr() * decay->real());
      } else {
        direction = direction.add(weight, decay->real());
      }
    }
    rule_({as_real(weight), as_real(direction), state, group, static_cast<double>(state.steps + 1)});
  }

 private:
  Rule rule_;
};

/// Duchi et al., 2011.
void adagrad(const UpdateStep& step) {
  const at::Tensor sum = step.buffer("sum", step.option("initial_accumulator_value")).addcmul_(step.grad, step.grad);
  step.weight.addcdiv_(step.grad, sum.sqrt().add_(step.option("eps")),
                       -step.group.lr() / (1 + (step.count - 1) * step.option("lr_decay")));
}

/// Zeiler, 2012.
void adadelta(const UpdateStep& step) {
  const double rho = step.option("rho");
  const at::Tensor squares = step.buffer("square_avg").mul_(rho).addcmul_(step.grad, step.grad, 1 - rho);
  const at::Tensor past = step.buffer("acc_delta");
  const at::Tensor delta =
      past.add(step.option("eps")).sqrt_().div_(squares.add(step.option("eps")).sqrt_()).mul_(step.grad);
  past.mul_(rho).addcmul_(delta, delta, 1 - rho);
  step.weight.add_(delta, -step.group.lr());
}

/// Adam with the largest recent gradient in place of the root mean square (Kingma and Ba, 2015).
void adamax(const UpdateStep& step) {
  const at::Tensor mean = step.buffer("exp_avg").lerp_(step.grad, 1 - step.item("betas", 0));
  const at::Tensor largest =
      step.buffer("exp_inf").mul_(step.item("betas", 1)).clamp_min_(step.grad.abs().add_(step.option("eps")));
  step.weight.addcdiv_(mean, largest, -step.group.lr() / step.correction(0));
}

/// Adam with Nesterov's momentum, which grows to beta1 (Dozat, 2016).
void nadam(const UpdateStep& step) {
  const auto momentum_at = [&](double count) {
    return step.item("betas", 0) * (1 - std::pow(0.96, count * step.option("momentum_decay")) / 2);
  };
  const double now = momentum_at(step.count);
  const double next = momentum_at(step.count + 1);
  const auto [mean, square] = step.moments();
  const at::Tensor product = step.scalar("mu_product", 1).mul_(now);
  const at::Tensor direction = step.grad * ((1 - now) / (1 - product)) + mean * (next / (1 - product * next));
  step.weight.addcdiv_(direction, square.div(step.correction(1)).sqrt_().add_(step.option("eps")), -step.group.lr());
}

/// Plain momentum until the second moment has enough samples to be trusted, and then a rectified Adam (Liu et al.,
/// 2020).
void radam(const UpdateStep& step) {
  const auto [mean, square] = step.moments();
  const double rate = step.group.lr() / step.correction(0);
  const double most = 2 / (1 - step.item("betas", 1)) - 1;
  const double samples = most - 2 * step.count * (1 - step.correction(1)) / step.correction(1);
  if (samples <= 5) {
    step.weight.add_(mean, -rate);
    return;
  }
  const double rectifier = std::sqrt((samples - 4) * (samples - 2) * most / ((most - 4) * (most - 2) * samples));
  step.weight.addcdiv_(mean, square.sqrt().add_(step.option("eps")), -rate * rectifier * std::sqrt(step.correction(1)));
}

/// SGD with a decaying rate, which keeps the mean of the weights from the update `t0` on (Polyak and Juditsky, 1992).
void asgd(const UpdateStep& step) {
  const double lr = step.group.lr();
  // NOLINTBEGIN(performance-unnecessary-copy-initialization): the next entry of the state may move this one.
  const at::Tensor rate = step.scalar("eta", lr);
  const at::Tensor share = step.scalar("mu", 1);
  // NOLINTEND(performance-unnecessary-copy-initialization)
  step.weight.mul_(1 - step.option("lambd") * rate).sub_(step.grad * rate);
  step.buffer("ax").lerp_(step.weight, share);
  rate.fill_(lr / std::pow(1 + step.option("lambd") * lr * step.count, step.option("alpha")));
  share.fill_(1 / std::max(1.0, step.count - step.option("t0")));
}

/// Each element has a step that grows while its gradient keeps its sign (Riedmiller and Braun, 1993).
void rprop(const UpdateStep& step) {
  const at::Tensor last = step.buffer("prev");
  const at::Tensor agreement = step.grad * last;
  const at::Tensor sizes = step.buffer("step_size", step.group.lr());
  sizes
      .mul_(at::ones_like(sizes)
                .masked_fill_(agreement < 0, step.item("etas", 0))
                .masked_fill_(agreement > 0, step.item("etas", 1)))
      .clamp_(step.item("step_sizes", 0), step.item("step_sizes", 1));
  step.weight.addcmul_(last.copy_(step.grad).masked_fill_(agreement < 0, 0).sign(), sizes, -1);
}

}  // namespace

void add_elementwise_optimizers(Registry<Optimizer>& registry) {
  const auto add = [&](const char* name, ElementwiseOptimizer::Rule rule, double lr, void (*read)(OptionReader&)) {
    registry.add(name, [=](const Config& config, const Registries& /*all*/) -> Builder<Optimizer> {
      OptionReader options(config);
      read(options.number("lr", lr));
      return [optimizer = std::make_shared<ElementwiseOptimizer>(options.flag("maximize").implementation_flags().done(),
                                                                 rule)] { return optimizer; };
    });
  };
  add("Adagrad", adagrad, 1e-2, [](OptionReader& options) {
    options.number("lr_decay", 0).number("weight_decay", 0).number("initial_accumulator_value", 0).number("eps", 1e-10);
  });
  add("Adadelta", adadelta, 1, [](OptionReader& options) {
    options.number("rho", 0.9, /*most=*/1).number("eps", 1e-6).number("weight_decay", 0);
  });
  add("Adamax", adamax, 2e-3,
      [](OptionReader& options) { options.betas().number("eps", 1e-8).number("weight_decay", 0); });
  add("NAdam", nadam, 2e-3, [](OptionReader& options) {
    options.betas()
        .number("eps", 1e-8)
        .number("weight_decay", 0)
        .number("momentum_decay", 4e-3)
        .flag("decoupled_weight_decay");
  });
  add("RAdam", radam, 1e-3, [](OptionReader& options) {
    options.betas().number("eps", 1e-8).number("weight_decay", 0).flag("decoupled_weight_decay");
  });
  add("ASGD", asgd, 1e-2, [](OptionReader& options) {
    options.number("lambd", 1e-4).number("alpha", 0.75).number("t0", 1e6).number("weight_decay", 0);
  });
  add("Rprop", rprop, 1e-2,
      [](OptionReader& options) { options.range("etas", 0.5, 1.2).range("step_sizes", 1e-6, 50); });
}

}  // namespace hookline
