#include <hookline/data/vision/images/picture.h>

#include <dlfcn.h>

#include <opencv2/core/utils/logger.hpp>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include <hookline/core/text.h>
#include <hookline/data/vision/images/plain_png.h>

namespace hookline {
namespace {

cv::Mat turn_upright(cv::Mat image, int orientation) {
  if (orientation > 4) image = image.t();
  // After that, 2 and 6 are mirrored, 4 and 8 upside down, and 3 and 7 both.
  if (orientation % 4 != 1) cv::flip(image, image, orientation % 4 == 2 ? 1 : orientation % 4 == 3 ? -1 : 0);
  return image;
}

using Imdecode = cv::Mat (*)(cv::InputArray, int);

/// Loaded on first use. Debian's build brings 130 libraries with it, which cost every run 0.3 s and 37 MB.
Imdecode load_imdecode() {
  const std::string name = concat("libopencv_imgcodecs.so.", CV_VERSION_MAJOR * 100 + CV_VERSION_MINOR);
  void* library = dlopen(name.c_str(), RTLD_LAZY);
  void* function = library != nullptr ? dlsym(library, "_ZN2cv8imdecodeERKNS_11_InputArrayEi") : nullptr;
  if (function == nullptr)
    throw Error(concat("this kind of image needs OpenCV's imgcodecs; install it (", dlerror(), ")"));
  cv::utils::logging::setLogLevel(cv::utils::logging::LOG_LEVEL_SILENT);  // It prints assertions about broken files.
  return reinterpret_cast<Imdecode>(function);
}

cv::Mat decode_other_than_jpeg(std::string_view bytes, cv::Size size, const Decoding& decoding) {
  const bool is_colour = decoding.channels != Channels::grey && !decoding.is_unchanged;
  if (const cv::Mat plain = is_colour ? decode_plain_png(bytes, size) : cv::Mat(); !plain.empty()) {
    if (plain.channels() == 3 && decoding.channels == Channels::rgb) return plain.clone();
    cv::Mat image;
    cv::cvtColor(plain, image, decoding.channels == Channels::rgb ? cv::COLOR_RGBA2RGB : cv::COLOR_RGB2BGR);
    return image;
  }
  static const Imdecode imdecode = load_imdecode();
  const int flags = (decoding.channels == Channels::grey ? cv::IMREAD_GRAYSCALE : cv::IMREAD_COLOR) +
                    (decoding.obeys_exif ? 0 : cv::IMREAD_IGNORE_ORIENTATION);
  cv::Mat image;
  try {
    image = imdecode({reinterpret_cast<const uint8_t*>(bytes.data()), static_cast<int>(bytes.size())},
                     decoding.is_unchanged ? cv::IMREAD_UNCHANGED : flags);
  } catch (const cv::Exception& error) {
    if (error.code == cv::Error::StsNoMem) throw;
    throw BrokenImage("it is damaged, or larger than OpenCV decodes");
  }
  if (image.empty()) throw BrokenImage("it is damaged, cut short, or in a format that this OpenCV lacks");
  if (image.depth() != CV_8U) image.convertTo(image, CV_32F);
  if (decoding.channels == Channels::rgb && !decoding.is_unchanged) cv::cvtColor(image, image, cv::COLOR_BGR2RGB);
  return image;
}

}  // namespace

Picture::Picture(std::string file_bytes, int64_t max_pixels, const Decoding& decoding)
    : file_bytes_(std::move(file_bytes)), header_(ImageHeader::read(file_bytes_)), decoding_(decoding) {
  if (header_.width < 1 || header_.height < 1) throw BrokenImage("its header gives no size");
  if (header_.width > max_pixels / header_.height) {
    throw BrokenImage(
        concat("it has ", header_.width, " x ", header_.height, " pixels, and max_pixels is ", max_pixels));
  }
  region_ = {0, 0, static_cast<int>(header_.width), static_cast<int>(header_.height)};
}

void Picture::set_decoding(const Decoding& decoding) {
  if (!is_encoded())
    throw Error("there is no file to load; put this step first, and leave it out unless the dataset is of image files");
  decoding_ = decoding;
}

cv::Size Picture::size() { return is_encoded() && is_for_libjpeg() && !is_turned() ? region_.size() : pixels().size(); }

void Picture::crop(cv::Rect region) {
  size();
  annotations_.crop(region);
  if (is_encoded()) {
    region_ = region + region_.tl();
  } else {
    pixels_ = pixels_(region);
  }
}

void Picture::replace(cv::Mat pixels) {
  levels_ = levels();
  pixels_ = std::move(pixels);
  file_bytes_ = std::string();
}

cv::Mat Picture::decode() const {
  cv::Mat image = is_for_libjpeg() ? decode_jpeg(file_bytes_, region_, decoding_.channels)
                                   : decode_other_than_jpeg(file_bytes_, region_.size(), decoding_);
  if (is_turned()) image = turn_upright(image, header_.orientation);
  if (decoding_.to_float) image.convertTo(image, CV_32F);
  return image;
}

const cv::Mat& Picture::pixels() {
  if (is_encoded()) replace(decode());
  return pixels_;
}

Levels Picture::levels() const {
  const bool has_bytes = is_encoded() ? !decoding_.to_float : pixels_.depth() == CV_8U;
  return has_bytes ? Levels::bytes : std::max(levels_, Levels::floats);
}

cv::Mat& Picture::own_pixels() {
  if (pixels().u == nullptr || !pixels_.isContinuous()) pixels_ = pixels_.clone();
  return pixels_;
}

}  // namespace hookline
