#include <hookline/models/builtins.h>
#include <hookline/models/labels.h>
#include <hookline/models/parts.h>

namespace hookline {
namespace {

/// A head without weights, for a backbone that already ends in class scores.
class ClsHead final : public Head {
 public:
  ClsHead(const Config& config, const Registries& registries)
      : loss_(registries.losses.build(config.section("loss").with_default("type", "CrossEntropyLoss"))),
        topk_(read_topk(config, {1})),
        logs_accuracy_(config.get("cal_acc", false)) {}

  Losses loss(const at::Tensor& scores, const at::Tensor& labels) override {
    Losses losses;
    if (logs_accuracy_) {
      for (const int64_t k : topk_) {
        const at::Tensor hits = count_top_k(scores.detach(), class_indices(labels, scores), k);
        losses.set(concat("top-", k), hits * (100.0 / static_cast<double>(scores.size(0))));
      }
    }
    losses.set("loss", loss_->compute(scores, labels));
    return losses;
  }

  at::Tensor predict(const at::Tensor& scores) override { return scores.softmax(1, at::kFloat); }

 private:
  std::shared_ptr<Loss> loss_;
  std::vector<int64_t> topk_;
  bool logs_accuracy_;
};

}  // namespace

void add_cls_head(Registry<Head>& registry) { registry.add<ClsHead>("ClsHead"); }

}  // namespace hookline
