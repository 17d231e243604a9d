#include <algorithm>
#include <unordered_map>

#include <c10/util/strides.h>

#include <hookline/core/encoding.h>
#include <hookline/core/json.h>
#include <hookline/formats/dtypes.h>
#include <hookline/formats/pickle_opcodes.h>
#include <hookline/formats/torch_pickle.h>

namespace hookline {
namespace {

class Encoder {
 public:
  EncodedPickle encode(const Value& value) {
    put(Opcode::proto);
    put_number<uint8_t>(2);
    put(value, 0);
    put(Opcode::stop);
    return std::move(encoded_);
  }

 private:
  template <class Number>
  void put_number(Number number) {
    encoded_.bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
  }

  void put(Opcode code) { put_number(code); }

  void put_global(std::string_view module, std::string_view name) {
    put(Opcode::global);
    encoded_.bytes += concat(module, '\n', name, '\n');
  }

  void put_integer(int64_t number) {
    if (std::in_range<int32_t>(number)) {
      put(Opcode::binint);
      put_number(static_cast<int32_t>(number));
    } else {
      put(Opcode::long1);
      put_number<uint8_t>(sizeof number);
      put_number(number);
    }
  }

  void put_unicode(std::string_view text) {
    if (!std::in_range<uint32_t>(text.size())) throw Error("text of over 4 GB cannot be saved; use a tensor of bytes");
    put(Opcode::binunicode);
    put_number(static_cast<uint32_t>(text.size()));
    encoded_.bytes += text;
  }

  /// Python would refuse the whole file for one string that is not UTF-8, so such a string is saved as bytes.
  void put_text(const std::string& text) {
    if (is_utf8(text)) return put_unicode(text);
    std::string widened;
    for (const char c : text) {
      const unsigned code = static_cast<uint8_t>(c);
      if (code >= 0x80U) widened += static_cast<char>(0xC0U | (code >> 6U));
      widened += static_cast<char>(code >= 0x80U ? code & 0xBFU : code);
    }
    put_global("_codecs", "encode");
    put_unicode(widened);
    put_unicode("latin1");
    put(Opcode::tuple2);
    put(Opcode::reduce);
  }

  void put_integers(c10::IntArrayRef numbers) {
    put(Opcode::mark);
    for (const int64_t number : numbers) put_integer(number);
    put(Opcode::tuple);
  }

  void put_tensor(const at::Tensor& tensor) {
    const DtypeNames& names = names_of(tensor.scalar_type());
    const bool is_typed = !names.storage.empty();
    const auto [key, is_new] = keys_.emplace(tensor.unsafeGetTensorImpl(), encoded_.storages.size());
    if (is_new) encoded_.storages.push_back(tensor);

    put_global("torch._utils", is_typed ? "_rebuild_tensor_v2" : "_rebuild_tensor_v3");
    put(Opcode::mark);
    put(Opcode::mark);
    put_unicode("storage");
    put_global(is_typed ? "torch" : "torch.storage", is_typed ? names.storage : "UntypedStorage");
    put_unicode(std::to_string(key->second));
    put_unicode("cpu");
    put_integer(tensor.numel() * (is_typed ? 1 : tensor.element_size()));
    put(Opcode::tuple);
    put(Opcode::binpersid);
    put_integer(0);
    put_integers(tensor.sizes());
    put_integers(c10::contiguous_strides(tensor.sizes()));
    put(Opcode::newfalse);  // requires_grad
    put_global("collections", "OrderedDict");
    put(Opcode::empty_tuple);
    put(Opcode::reduce);
    if (!is_typed) put_global("torch", names.torch);
    put(Opcode::tuple);
    put(Opcode::reduce);
  }

  void put_container(const Value& value, size_t depth) {
    const bool is_dict = value.is(Value::Kind::dict);
    const bool is_tuple = !is_dict && value.form() == Value::Form::tuple;
    if (!is_tuple) put(is_dict ? Opcode::empty_dict : Opcode::empty_list);
    put(Opcode::mark);
    if (is_dict) {
      for (const auto& [key, member] : value.dict()) {
        put(value.form() == Value::Form::integer_keys ? Value(std::stoll(key)) : Value(key), depth + 1);
        put(member, depth + 1);
      }
      put(Opcode::setitems);
    } else {
      for (const Value& item : value.list()) put(item, depth + 1);
      put(is_tuple ? Opcode::tuple : Opcode::appends);
    }
  }

  void put(const Value& value, size_t depth) {
    if (depth > kMaxNesting) throw Error(concat("nested deeper than the limit of ", kMaxNesting, " levels"));
    switch (value.kind()) {
      case Value::Kind::null:
        return put(Opcode::none);
      case Value::Kind::boolean:
        return put(value.boolean() ? Opcode::newtrue : Opcode::newfalse);
      case Value::Kind::integer:
        return put_integer(value.integer());
      case Value::Kind::real:
        put(Opcode::binfloat);
        return put_number(__builtin_bswap64(std::bit_cast<uint64_t>(value.real())));
      case Value::Kind::text:
        return put_text(value.text());
      case Value::Kind::tensor:
        return put_tensor(value.tensor());
      default:
        return put_container(value, depth);
    }
  }

  EncodedPickle encoded_;
  std::unordered_map<const void*, size_t> keys_;
};

}  // namespace

EncodedPickle encode_torch_pickle(const Value& value) { return Encoder().encode(value); }

}  // namespace hookline
