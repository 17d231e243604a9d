#include <hookline/core/device_copies.h>
#include <hookline/core/shape_fields.h>
#include <hookline/models/builtins.h>
#include <hookline/models/labels.h>
#include <hookline/models/layers.h>
#include <hookline/models/vision/image_model.h>
#include <hookline/models/vision/segmentation/decode_head.h>

namespace hookline {
namespace {

using Sides = std::array<int64_t, 2>;

/// One number for a square, or [height, width].
Sides read_sides(const Config& config, const char* key, bool is_required) {
  constexpr int64_t kLongest = 1 << 16;
  const auto sides = is_required ? config.get<std::vector<int64_t>>(key) : config.get<std::vector<int64_t>>(key, {});
  if (sides.empty() && (!is_required || config.is_probe())) return {};
  config.require(
      !sides.empty() && sides.size() <= 2 && std::ranges::min(sides) >= 1 && std::ranges::max(sides) <= kLongest, key,
      concat("must be one side or two, of 1 to ", kLongest));
  return {sides.front(), sides.back()};
}

BatchPadding read_batch_padding(const Config& config) {
  return {read_sides(config, "size", /*is_required=*/false),
          read_count(config.with_default("size_divisor", 1), "size_divisor", 1, /*most=*/4096)};
}

/// A backbone and a `decode_head`. Auxiliary heads add their losses in training.
class EncoderDecoder final : public ImageModel {
 public:
  struct Options : ImageModel::Options {
    Options(const Config& config, const Registries& registries)
        : ImageModel::Options(config, registries),
          head(registries.decode_heads.prepare(config.get<Config>("decode_head"))),
          numbers_auxiliaries(config.peek().get("auxiliary_head").is(Value::Kind::list)) {
      for (const Config& part : config.get<std::vector<Config>>("auxiliary_head", {}))
        auxiliaries.push_back(registries.decode_heads.prepare(part));
      read_test_cfg(config.section("test_cfg"));
      const Config section = config.section("data_preprocessor");
      if (!config.has("data_preprocessor") && !config.is_probe()) return;
      section.choice("type", {"SegDataPreProcessor"});
      const bool is_from_rgb = section.get("rgb_to_bgr", false);
      section.require(!is_from_rgb || !section.get("bgr_to_rgb", false), "rgb_to_bgr",
                      "bgr_to_rgb is set too; keep one of them");
      preprocessor.emplace(section, is_from_rgb ? "rgb_to_bgr" : "bgr_to_rgb", "pad_val");
      mask_fill = section.get<uint8_t>("seg_pad_val", 255);
      training_padding = read_batch_padding(section);
      test_padding = read_batch_padding(section.section("test_cfg"));
    }

    void read_test_cfg(const Config& section) {
      slides = section.choice("mode", {"whole", "slide"}) == "slide";
      window = read_sides(section, "crop_size", slides);
      stride = read_sides(section, "stride", slides);
      section.require(!slides || (stride[0] <= window[0] && stride[1] <= window[1]), "stride",
                      "must not be above crop_size");
      for (const char* key : {"crop_size", "stride"}) {
        if (!slides && section.has(key))
          section.locate(key).warn("has no effect, here or upstream, unless mode is slide");
      }
    }

    Builder<DecodeHead> head;
    std::vector<Builder<DecodeHead>> auxiliaries;
    bool numbers_auxiliaries;
    bool slides = false;
    Sides window{};
    Sides stride{};
    std::optional<int64_t> mask_fill;
    BatchPadding training_padding;
    BatchPadding test_padding;
  };

  explicit EncoderDecoder(const Options& options) : ImageModel(options), options_(options) {
    head_ = heads_.set("decode", add_part("decode_head", "decode_head", options.head));
    for (size_t index = 0; const Builder<DecodeHead>& build : options.auxiliaries) {
      const auto numbered = [&](const char* name, char mark) {
        return options.numbers_auxiliaries ? concat(name, mark, index) : name;
      };
      heads_.set(numbered("aux", '_'), add_part("auxiliary_head", numbered("auxiliary_head", '.'), build));
      ++index;
    }
    init_parts();
  }

  LossOutputs loss_and_outputs(const Batch& batch) override {
    const at::Tensor labels = masks_of(batch);
    const std::vector<at::Tensor> stages = extract_features(images_of(batch, options_.training_padding));
    LossOutputs outputs;
    for (const auto& [prefix, head] : heads_) {
      const at::Tensor logits = head->forward(stages);
      for (const auto& [name, value] : head->losses(logits, labels))
        outputs.losses.set(concat(prefix, '.', name), value);
      if (head == head_) outputs.tensors = {{"logits", logits}, {"labels", labels}};
    }
    return outputs;
  }

  /// The predictions are N x H x W labels at each image's original size, and -1 where a smaller one has no pixels.
  TensorMap predict_outputs(const Batch& batch) override {
    const at::Tensor images = images_of(batch, options_.test_padding);
    const at::Tensor logits = options_.slides ? slide_over(images) : logits_of(images);
    const at::Tensor whole = at::tensor(field_of(batch, "inputs").sizes().slice(2)).expand({images.size(0), 2});
    const auto sizes_in = [&](const char* field, const at::Tensor& otherwise) {
      return batch.contains(field) ? on_host(batch.at(field)) : otherwise;
    };
    const at::Tensor content = sizes_in(kPadShapeField, whole) - sizes_in(kPaddingField, at::zeros_like(whole));
    const at::Tensor wanted = sizes_in(kOriginalShapeField, content);
    const auto sides_of = [](const at::Tensor& pair) {
      return Sides{pair[0].item<int64_t>(), pair[1].item<int64_t>()};
    };
    const BatchPadding to_largest{sides_of(wanted.amax(0))};
    std::vector<at::Tensor> masks;
    for (int64_t row = 0; row < images.size(0); ++row) {
      const Sides own = sides_of(content[row]);
      const at::Tensor cut = logits.narrow(0, row, 1).narrow(2, 0, own[0]).narrow(3, 0, own[1]);
      masks.push_back(to_largest.apply(
          head_->labels_of(resize_bilinear(cut, sides_of(wanted[row]), head_->options().align_corners)), -1));
    }
    return {{"predictions", at::cat(masks)}, {"logits", logits}};
  }

  std::optional<int64_t> classes() const override { return head_->classes(); }

 private:
  at::Tensor masks_of(const Batch& batch) const {
    const at::Tensor& given = field_of(batch, "labels");
    if ((given.dim() != 3 && (given.dim() != 4 || given.size(1) != 1)) || given.is_floating_point())
      throw Error(concat("the labels are ", given.scalar_type(), given.sizes(),
                         "; give a mask of whole numbers for each image, as BaseSegDataset does"));
    // On a GPU, a label out of range would be a device-side assert, after which nothing can be saved.
    const at::Tensor seen = on_host(given);
    const int64_t fill = options_.mask_fill.value_or(head_->options().ignore_index);
    const at::Tensor masks = given.flatten(0, -3).to(at::kLong, /*non_blocking=*/false, /*copy=*/true);
    fill_collated_padding(masks, batch, static_cast<double>(fill));
    at::Tensor padded = options_.training_padding.apply(masks, static_cast<double>(fill));
    const bool is_filled = batch.contains(kPadShapeField) || !padded.is_same(masks);
    for (const auto& [prefix, head] : heads_) {
      require_labels(seen, *head);
      if (is_filled) require_labels(at::tensor(fill), *head);
    }
    return padded;
  }

  static void require_labels(const at::Tensor& labels, const DecodeHead& head) {
    const int64_t classes = head.classes().value_or(0);
    const int64_t ignored = head.options().ignore_index;
    // Bytes would wrap a number that they cannot hold.
    const at::Tensor numbers = ignored >= 0 && ignored <= UINT8_MAX ? labels : labels.to(at::kLong);
    const at::Tensor is_wrong = ((numbers < 0) | (numbers >= classes)) & (numbers != ignored);
    if (!is_wrong.any().item<bool>()) return;
    head.options().place.fail("a mask has the label ", labels.masked_select(is_wrong)[0].item<int64_t>(),
                              ", and this head has ", classes, " classes and the ignore_index ", ignored,
                              "; correct num_classes, or make ignore_index and seg_pad_val agree");
  }

  /// At the images' size.
  at::Tensor logits_of(const at::Tensor& images) {
    return resize_bilinear(head_->forward(extract_features(images)).to(at::kFloat), images.sizes().slice(2),
                           head_->options().align_corners);
  }

  /// The mean of overlapping windows' logits. The last in each direction ends at the edge.
  at::Tensor slide_over(const at::Tensor& images) {
    const auto starts = [&](int axis) {
      const int64_t last = std::max<int64_t>(images.size(2 + axis) - options_.window.at(axis), 0);
      std::vector<int64_t> found;
      for (int64_t start = 0; start < last; start += options_.stride.at(axis)) found.push_back(start);
      found.push_back(last);
      return found;
    };
    const at::TensorOptions floats = images.options().dtype(at::kFloat);
    const at::Tensor sums =
        at::zeros({images.size(0), head_->options().out_channels, images.size(2), images.size(3)}, floats);
    const at::Tensor counts = at::zeros({1, 1, images.size(2), images.size(3)}, floats);
    for (const int64_t top : starts(0)) {
      for (const int64_t left : starts(1)) {
        const auto window = [&](const at::Tensor& maps) {
          return maps.slice(2, top, top + options_.window[0]).slice(3, left, left + options_.window[1]);
        };
        window(sums).add_(logits_of(window(images)));
        window(counts).add_(1);
      }
    }
    return sums.div_(counts);
  }

  Options options_;
  std::shared_ptr<DecodeHead> head_;
  /// By what their losses' names start with.
  OrderedMap<std::shared_ptr<DecodeHead>> heads_;
};

}  // namespace

void add_encoder_decoder(Registry<Model>& registry) { registry.add<EncoderDecoder>("EncoderDecoder"); }

}  // namespace hookline
