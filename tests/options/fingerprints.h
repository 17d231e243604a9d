#pragma once

// A fingerprint is text that tells what a component did. It never holds the config itself, a time, or a warning.
//
// What a `setup` may have:
//   at         The component's place in a recipe. The fingerprint is then that of a run.
//   type_key   What stands for "type" there.
//   scores     The validation metric "score" of each epoch of the run. "cost" is its negative.
//   log        The run's log lines that have this text count too.
//   shape      Of the input of a part of a model.
//   operators  If true, the fingerprint is the list of ATen's operators that ran, for options that keep the result.
//   weights    If true, a part is only built, and the fingerprint is the shapes of its weights.
//   mask       If true, a transform's sample has one.
//   rows       If true, a metric's labels are -1, 0 or 1 for each score.

#include <ATen/record_function.h>
#include <c10/util/ScopeExit.h>

#include <hookline/core/dataset.h>
#include <hookline/core/metric.h>
#include <hookline/data/pipeline.h>
#include <hookline/models/vision/parts.h>
#include <hookline/models/vision/segmentation/decode_head.h>
#include <hookline/tests/options/run_fingerprint.h>
#include <hookline/tests/support/images.h>

namespace hookline::test::options {

inline bool is_set(const Subject& subject, const char* key) { return Value(subject.setup).get(key) == Value(true); }

inline Config config_of(const Subject& subject) {
  Config config = Config::from(Dict{{"type", subject.type}});
  set_options(config, "", subject);
  return config;
}

inline at::Tensor input_of(const Subject& subject) {
  return noise(Config::from(subject.setup).get<std::vector<int64_t>>("shape"), 1);
}

inline at::Tensor labels_for(const at::Tensor& input) { return at::arange(input.size(0)) % 3; }

inline at::Tensor masks_for(const at::Tensor& maps, int64_t classes) {
  return (noise(maps.select(1, 0).sizes(), 3).abs() * 100).to(at::kLong) % classes;
}

/// One training step's outputs, gradients and buffers.
inline std::string of_part(const Subject& subject, Part& part, const std::function<TensorMap(at::Tensor)>& forward) {
  std::string text;
  for (const auto& item : part.named_parameters()) text += concat(item.key(), item.value().sizes());
  if (is_set(subject, "weights")) return text;
  part.init_weights();
  part.train();
  const TensorMap outputs = forward(input_of(subject).requires_grad_());
  at::Tensor sum = at::zeros({});
  for (const auto& [name, output] : outputs) sum = sum + output.square().sum();
  sum.backward();
  for (const at::Tensor& parameter : part.parameters()) text += digest(parameter) + digest(parameter.grad());
  for (const at::Tensor& buffer : part.buffers()) text += digest(buffer);
  return text + digest(outputs);
}

inline std::string of_backbone(const Subject& subject, const Registries& registries) {
  const auto backbone = registries.backbones.build(config_of(subject));
  return of_part(subject, *backbone, [&](const at::Tensor& images) {
    TensorMap stages;
    for (const at::Tensor& stage : backbone->forward_stages(images)) stages.set(concat(stages.size()), stage);
    return stages;
  });
}

inline std::string of_neck(const Subject& subject, const Registries& registries) {
  const auto neck = registries.necks.build(config_of(subject));
  return of_part(subject, *neck, [&](const at::Tensor& x) { return TensorMap{{"features", neck->forward(x)}}; });
}

inline std::string of_head(const Subject& subject, const Registries& registries) {
  const auto head = registries.heads.build(config_of(subject));
  return of_part(subject, *head, [&](const at::Tensor& x) { return head->loss(x, labels_for(x)); });
}

inline std::string of_loss(const Subject& subject, const Registries& registries) {
  const at::Tensor scores = input_of(subject).requires_grad_();
  const at::Tensor loss =
      registries.losses.build(config_of(subject))->compute(scores, noise(scores.sizes(), 2).softmax(1));
  loss.backward();
  return digest(loss) + digest(scores.grad());
}

inline std::string of_decode_head(const Subject& subject, const Registries& registries) {
  const auto head = registries.decode_heads.build(config_of(subject));
  return of_part(subject, *head, [&](const at::Tensor& x) {
    const at::Tensor logits = head->forward({x, at::avg_pool2d(x, 2), at::max_pool2d(x, 3)});
    TensorMap outputs = head->losses(logits, masks_for(x, head->options().num_classes));
    outputs.set("labels", head->labels_of(logits));
    return outputs;
  });
}

inline std::string of_decode_loss(const Subject& subject, const Registries& registries) {
  const auto loss = registries.decode_losses.build(config_of(subject));
  const at::Tensor logits = input_of(subject);
  const at::Tensor labels = masks_for(logits, 4);
  return loss->name() + digest(loss->weight() * loss->compute(logits, {labels.where(labels < 3, 255), labels < 3}));
}

inline std::string of_metric(const Subject& subject, const Registries& registries) {
  const auto metric = registries.metrics.build(config_of(subject));
  const at::Tensor scores = input_of(subject).softmax(1);
  const at::Tensor labels = scores.dim() == 4 ? masks_for(scores, 3) : labels_for(scores);
  metric->add(scores, {{"labels", is_set(subject, "rows") ? noise(scores.sizes(), 2).round() : labels}});
  return digest(metric->finish());
}

inline std::string of_dataset(const Subject& subject, const Registries& registries) {
  const auto dataset = registries.datasets.build(config_of(subject));
  std::string text = join(dataset->class_names());
  for (int64_t index = 0; index < dataset->size(); ++index) {
    Random random(1, 0, index);
    text += digest(dataset->get(index, random));
  }
  return text;
}

inline std::string of_transform(const Subject& subject, const Registries& registries) {
  const List steps(1, config_of(subject).peek());
  if (subject.type == "LoadImageFromFile")
    return of_dataset({"dataset", "CustomDataset", {{"data_prefix", "tree/a"}, {"pipeline", steps}}}, registries);
  const at::Tensor image = (128 + 100 * noise({20, 28, 3}, 1)).to(at::kByte);
  Sample given{{"inputs", image}, {"labels", at::ones({}, at::kLong)}, {"extra", image}};
  FieldRoles roles;
  if (is_set(subject, "mask")) {
    given.set("mask", (at::arange(28) / 10).to(at::kByte).repeat({20, 1}));
    roles.set("mask", FieldRole::mask);
  }
  const Pipeline pipeline(Config::from(Dict{{"pipeline", steps}}), registries, roles);
  std::string text;
  for (int index = 0; index < 24; ++index) {
    Sample sample = given;
    Random random(1, 0, index);
    pipeline.apply(sample, random);
    text += digest(sample);
  }
  return text;
}

inline std::string operators_of(const std::function<void()>& action) {
  static std::string names;
  names.clear();
  const at::RecordFunctionCallback note([](const at::RecordFunction& call) -> std::unique_ptr<at::ObserverContext> {
    names += call.name();
    return nullptr;
  });
  const at::CallbackHandle handle = at::addThreadLocalCallback(note);
  const auto remove = c10::make_scope_exit([&] { at::removeCallback(handle); });
  action();
  return names;
}

inline std::string fingerprint(const Subject& subject, Registries& registries, const HttpServer* mlflow) {
  const OrderedMap<std::string (*)(const Subject&, const Registries&)> by_kind{{"backbone", of_backbone},
                                                                               {"neck", of_neck},
                                                                               {"head", of_head},
                                                                               {"loss", of_loss},
                                                                               {"metric", of_metric},
                                                                               {"dataset", of_dataset},
                                                                               {"transform", of_transform},
                                                                               {"decode_head", of_decode_head},
                                                                               {"decode_loss", of_decode_loss}};
  const auto take = [&] {
    torch::manual_seed(1);
    return subject.setup.contains("at") ? of_run(subject, registries, mlflow)
                                        : by_kind.at(subject.kind)(subject, registries);
  };
  return is_set(subject, "operators") ? operators_of(take) : take();
}

}  // namespace hookline::test::options
