#pragma once

// What a checkpoint's `meta` says of the classes: where mmcv and we keep that, or where mmengine does.

#include <hookline/core/json.h>

namespace hookline {

inline std::vector<std::string> trained_classes(const Value& meta) {
  for (const Value& names : {meta.get("CLASSES"), meta.get("dataset_meta").get("classes")}) {
    if (!names.is(Value::Kind::list)) continue;
    std::vector<std::string> texts;
    for (const Value& name : names.list()) texts.push_back(name.is(Value::Kind::text) ? name.text() : to_json(name));
    return texts;
  }
  return {};
}

inline List trained_palette(const Value& meta, const List& otherwise) {
  for (const Value& saved : {meta.get("PALETTE"), meta.get("dataset_meta").get("palette")}) {
    if (saved.is(Value::Kind::list)) return saved.list();
  }
  return otherwise;
}

}  // namespace hookline
