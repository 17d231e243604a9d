// The names that mmcv and mmengine know for weights of the backbones that are built in.

#include <hookline/formats/model_zoo.h>

#include <cstring>

#include <hookline/core/ordered_map.h>
#include <hookline/formats/download.h>

namespace hookline {
namespace {

struct Zoo {
  std::string folder;
  /// Without ".pth".
  OrderedMap<const char*> files;
};

const OrderedMap<Zoo>& zoos() {
  static const OrderedMap<Zoo> by_scheme{
      {"torchvision",
       {"https://download.pytorch.org/models/",
        {{"mobilenet_v2", "mobilenet_v2-b0353104"},
         {"resnet18", "resnet18-f37072fd"},
         {"resnet34", "resnet34-b627a593"},
         {"resnet50", "resnet50-0676ba61"},
         {"resnet101", "resnet101-63fe2227"},
         {"resnet152", "resnet152-394f9c45"},
         {"resnext50_32x4d", "resnext50_32x4d-7cdf4587"},
         {"resnext101_32x8d", "resnext101_32x8d-8ba56ff5"},
         {"vgg11", "vgg11-8a719046"},
         {"vgg13", "vgg13-19584684"},
         {"vgg16", "vgg16-397923af"},
         {"vgg19", "vgg19-dcbb9e9d"},
         {"vgg11_bn", "vgg11_bn-6002323d"},
         {"vgg13_bn", "vgg13_bn-abd245e5"},
         {"vgg16_bn", "vgg16_bn-6c64b313"},
         {"vgg19_bn", "vgg19_bn-c79401a0"},
         {"mobilenet_v2.imagenet1k_v2", "mobilenet_v2-7ebf99e0"},
         {"resnet50.imagenet1k_v2", "resnet50-11ad3fa6"},
         {"resnet101.imagenet1k_v2", "resnet101-cd907fc2"},
         {"resnet152.imagenet1k_v2", "resnet152-f82ba261"},
         {"resnext50_32x4d.imagenet1k_v2", "resnext50_32x4d-1a0047aa"},
         {"resnext101_32x8d.imagenet1k_v2", "resnext101_32x8d-110c445d"}}}},
      {"open-mmlab",
       {"https://download.openmmlab.com/",
        {{"vgg16_caffe", "pretrain/third_party/vgg16_caffe-292e1171"},
         {"detectron/resnet50_caffe", "pretrain/third_party/resnet50_caffe-788b5fa3"},
         {"detectron2/resnet50_caffe", "pretrain/third_party/resnet50_msra-5891d200"},
         {"detectron/resnet101_caffe", "pretrain/third_party/resnet101_caffe-3ad79236"},
         {"detectron2/resnet101_caffe", "pretrain/third_party/resnet101_msra-6cc46731"},
         {"detectron2/resnext101_32x8d", "pretrain/third_party/resnext101_32x8d-1516f1aa"},
         {"resnext50_32x4d", "pretrain/third_party/resnext50-32x4d-0ab1a123"},
         {"resnext101_32x4d", "pretrain/third_party/resnext101_32x4d-a5af3160"},
         {"resnext101_64x4d", "pretrain/third_party/resnext101_64x4d-ee2c6f71"},
         {"contrib/resnet50_gn", "pretrain/third_party/resnet50_gn_thangvubk-ad1730dd"},
         {"detectron/resnet50_gn", "pretrain/third_party/resnet50_gn-9186a21c"},
         {"detectron/resnet101_gn", "pretrain/third_party/resnet101_gn-cac0ab98"},
         {"jhu/resnext50_32x4d_gn", "pretrain/third_party/resnext50_32x4d_gn-c7e8b754"},
         {"jhu/resnext101_32x4d_gn", "pretrain/third_party/resnext101_32x4d_gn-ac3bb84e"},
         {"resnet18_v1c", "pretrain/third_party/resnet18_v1c-b5776b93"},
         {"resnet50_v1c", "pretrain/third_party/resnet50_v1c-2cccc1ad"},
         {"resnet101_v1c", "pretrain/third_party/resnet101_v1c-e67eebb6"},
         {"mmdet/mobilenet_v2", "mmdetection/v2.0/third_party/mobilenet_v2_batch256_imagenet-ff34753d"}}}},
      {"mmcls",
       {"https://download.openmmlab.com/mmclassification/v0/",
        {{"vgg11", "vgg/vgg11_batch256_imagenet_20210208-4271cd6c"},
         {"vgg13", "vgg/vgg13_batch256_imagenet_20210208-4d1d6080"},
         {"vgg16", "vgg/vgg16_batch256_imagenet_20210208-db26f1a5"},
         {"vgg19", "vgg/vgg19_batch256_imagenet_20210208-e6920e4a"},
         {"vgg11_bn", "vgg/vgg11_bn_batch256_imagenet_20210207-f244902c"},
         {"vgg13_bn", "vgg/vgg13_bn_batch256_imagenet_20210207-1a8b7864"},
         {"vgg16_bn", "vgg/vgg16_bn_batch256_imagenet_20210208-7e55cd29"},
         {"vgg19_bn", "vgg/vgg19_bn_batch256_imagenet_20210208-da620c4f"},
         {"resnet18", "resnet/resnet18_8xb32_in1k_20210831-fbbb1da6"},
         {"resnet34", "resnet/resnet34_8xb32_in1k_20210831-f257d4e6"},
         {"resnet50", "resnet/resnet50_8xb32_in1k_20210831-ea4938fc"},
         {"resnet101", "resnet/resnet101_8xb32_in1k_20210831-539c63f8"},
         {"resnet152", "resnet/resnet152_8xb32_in1k_20210901-4d7582fa"},
         {"resnet50_v1d", "resnet/resnetv1d50_b32x8_imagenet_20210531-db14775a"},
         {"resnet101_v1d", "resnet/resnetv1d101_b32x8_imagenet_20210531-6e13bcd3"},
         {"resnet152_v1d", "resnet/resnetv1d152_b32x8_imagenet_20210531-278cf22a"},
         {"resnext50_32x4d", "resnext/resnext50_32x4d_b32x8_imagenet_20210429-56066e27"},
         {"resnext101_32x4d", "resnext/resnext101_32x4d_b32x8_imagenet_20210506-e0fa3dd5"},
         {"resnext101_32x8d", "resnext/resnext101_32x8d_b32x8_imagenet_20210506-23a247d5"},
         {"resnext152_32x4d", "resnext/resnext152_32x4d_b32x8_imagenet_20210524-927787be"},
         {"se-resnet50", "se-resnet/se-resnet50_batch256_imagenet_20200804-ae206104"},
         {"se-resnet101", "se-resnet/se-resnet101_batch256_imagenet_20200804-ba5b51d4"},
         {"mobilenet_v2", "mobilenet_v2/mobilenet_v2_batch256_imagenet_20200708-3b2dc3af"},
         {"vit_base_p16", "vit/finetune/vit-base-p16_in21k-pre-3rdparty_ft-64xb64_in1k-384_20210928-98e8652b"},
         {"vit_base_p32", "vit/finetune/vit-base-p32_in21k-pre-3rdparty_ft-64xb64_in1k-384_20210928-9cea8599"},
         {"vit_large_p16", "vit/finetune/vit-large-p16_in21k-pre-3rdparty_ft-64xb64_in1k-384_20210928-b20ba619"}}}}};
  return by_scheme;
}

/// torchvision's weights may have a version after a dot. Without one they are the first, and the default is the last.
std::string torchvision_key(const std::string& given, const Zoo& zoo) {
  std::string name = to_lower(given);
  if (const size_t mark = name.find("_weights"); mark != std::string::npos) name.erase(mark, std::strlen("_weights"));
  const std::string model = name.substr(0, name.find('.'));
  if (name == model + ".default" && zoo.files.contains(model + ".imagenet1k_v2")) return model + ".imagenet1k_v2";
  return name == model + ".default" || name == model + ".imagenet1k_v1" ? model : name;
}

}  // namespace

std::string url_of_named_weights(const std::string& source) {
  const size_t mark = source.find("://");
  if (mark == std::string::npos || is_url(source)) return source;
  std::string scheme = source.substr(0, mark);
  if (scheme == "openmmlab") scheme = "open-mmlab";
  if (scheme == "modelzoo") scheme = "torchvision";
  const Zoo* zoo = zoos().find(scheme);
  if (zoo == nullptr)
    throw Error("must be a file, an http(s) URL, or a name after torchvision://, open-mmlab:// or mmcls://");
  const std::string given = source.substr(mark + 3);
  const std::string name = scheme == "torchvision" ? torchvision_key(given, *zoo) : given;
  if (const char* const* file = zoo->files.find(name)) return concat(zoo->folder, *file, ".pth");
  throw Error(concat("no weights are known as ", in_quotes(source), "; give their URL, or else ",
                     suggest(name, zoo->files.keys())));
}

}  // namespace hookline
