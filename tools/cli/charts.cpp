#include <hookline/tools/cli/charts.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <set>

#include <hookline/core/json.h>
#include <hookline/core/log.h>

namespace hookline {
namespace {

constexpr int kRight = kPanelWidth - 25;
constexpr int kTop = 35;
constexpr int kBottom = kPanelHeight - 45;
constexpr size_t kMostPoints = 2000;
/// Okabe and Ito's, which the colour-blind can tell apart.
constexpr std::array kColours{"#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"};

class Axis {
 public:
  void include(double value) {
    low_ = std::min(low_, value);
    high_ = std::max(high_, value);
  }

  /// Widens the range to round numbers, and returns those within it.
  std::vector<double> choose_ticks() {
    if (low_ > high_) low_ = high_ = 0;
    if (high_ - low_ <= 1e-9 * std::abs(high_) + 1e-200) {
      const double margin = std::abs(high_) > 1e-200 ? std::abs(high_) / 10 : 1;
      low_ -= margin;
      high_ += margin;
    }
    const double rough = (high_ - low_) / 6;
    double step = std::pow(10, std::floor(std::log10(rough)));
    for (const double factor : {2.0, 2.5, 2.0}) step *= step < rough ? factor : 1;
    const double first = std::floor(low_ / step);
    std::vector<double> ticks{first * step};
    while (ticks.back() < high_) ticks.push_back((first + static_cast<double>(ticks.size())) * step);
    low_ = ticks.front();
    high_ = ticks.back();
    return ticks;
  }

  std::string place(double value, int from, int to) const {
    return format_fixed(from + (value - low_) / (high_ - low_) * (to - from), 1);
  }

 private:
  double low_ = INFINITY;
  double high_ = -INFINITY;
};

bool is_drawable(const Point& point) { return std::abs(point.value) < 1e300 && std::abs(point.iteration) < 1e300; }

/// Keeps the lowest and the highest point of each stretch, so that spikes survive, and those that leave a gap.
std::vector<Point> thinned(const std::vector<Point>& points) {
  if (points.size() <= kMostPoints) return points;
  std::vector<Point> kept;
  const auto stretch = static_cast<int64_t>(2 * points.size() / kMostPoints);
  for (auto begin = points.begin(); begin != points.end();) {
    const auto end = begin + std::min(stretch, points.end() - begin);
    const auto [low, high] =
        std::minmax_element(begin, end, [](const Point& a, const Point& b) { return a.value < b.value; });
    kept.insert(kept.end(), {*std::min(low, high), *std::max(low, high)});
    begin = end;
  }
  return kept;
}

std::string draw_line(const std::vector<Point>& points, const Axis& x, const Axis& y, size_t run) {
  constexpr size_t kMostDotted = 40;
  std::string path;
  std::string dots;
  bool is_broken = true;
  for (const Point& point : thinned(points)) {
    if (is_drawable(point)) {
      const std::string left = x.place(point.iteration, kLeft, kRight);
      const std::string top = y.place(point.value, kBottom, kTop);
      path += concat(is_broken ? 'M' : 'L', left, ' ', top);
      if (points.size() <= kMostDotted)
        dots += concat("<circle cx='", left, "' cy='", top, "' r='2' ", stroke_of(run), "/>");
    }
    is_broken = !is_drawable(point);
  }
  return concat("<path d='", path, "' ", stroke_of(run), "/>", dots, '\n');
}

/// From the last point before a resume to the first after it.
std::string draw_join(const std::vector<Point>& before, const Point& first, const Axis& x, const Axis& y, size_t run) {
  const auto last = std::find_if(before.rbegin(), before.rend(),
                                 [&](const Point& point) { return point.iteration < first.iteration; });
  if (last == before.rend() || !is_drawable(*last) || !is_drawable(first)) return "";
  return concat("<line x1='", x.place(last->iteration, kLeft, kRight), "' y1='", y.place(last->value, kBottom, kTop),
                "' x2='", x.place(first.iteration, kLeft, kRight), "' y2='", y.place(first.value, kBottom, kTop), "' ",
                stroke_of(run), "/>");
}

std::string draw_marks(const std::vector<Point>& marks, const Axis& x) {
  std::set<std::string> places;
  for (const Point& mark : marks) places.insert(x.place(mark.iteration, kLeft, kRight));
  std::string path;
  for (const std::string& left : places) path += concat('M', left, ' ', kTop, "v12");
  return concat("<path class='marks' d='", path, "' stroke='#d00' stroke-width='1.5'/>\n");
}

}  // namespace

std::string as_xml(const std::string& text, size_t longest) {
  const std::string shown = text.size() > longest ? "..." + text.substr(text.size() - longest) : text;
  std::string escaped;
  // Through JSON, which replaces what is not UTF-8.
  const Value valid = parse_json(to_json(printable(shown)));
  for (const char c : valid.text())
    escaped += contains("<>&\"'", {&c, 1}) ? concat("&#", int{c}, ';') : std::string(1, c);
  return escaped;
}

std::string stroke_of(size_t run) {
  return concat("stroke='", kColours.at(run % kColours.size()), "' stroke-width='1.5' fill='none'",
                run < kColours.size() ? "" : concat(" stroke-dasharray='", 2 + 3 * (run / kColours.size()), " 3'"));
}

std::string draw_panel(const std::string& key, const std::vector<TrainingLog>& runs, const PanelOptions& options) {
  Axis x;
  Axis y;
  if (!options.has_log_x) x.include(0);
  for (const TrainingLog& run : runs) {
    if (!run.series.contains(key)) continue;
    for (const Point& point : run.series.at(key)) {
      if (!is_drawable(point)) continue;
      x.include(point.iteration);
      y.include(point.value);
    }
  }
  std::string svg =
      concat("<text x='", kLeft, "' y='", kTop - 10, "' font-weight='bold'>", as_xml(key, 45), "</text><text x='",
             (kLeft + kRight) / 2, "' y='", kBottom + 34, "' text-anchor='middle'>", options.x_label, "</text>\n");
  for (const double tick : x.choose_ticks()) {
    const std::string left = x.place(tick, kLeft, kRight);
    svg += concat(
        "<path d='M", left, ' ', kTop, 'V', kBottom, "' stroke='#ddd'/><text x='", left, "' y='", kBottom + 16,
        "' text-anchor='middle'>",
        options.has_log_x ? concat(std::setprecision(2), std::pow(10, tick)) : concat(std::setprecision(10), tick),
        "</text>\n");
  }
  for (const double tick : y.choose_ticks()) {
    const std::string top = y.place(tick, kBottom, kTop);
    svg += concat("<path d='M", kLeft, ' ', top, 'H', kRight, "' stroke='#ddd'/><text x='", kLeft - 6, "' y='", top,
                  "' dy='4' text-anchor='end'>", tick, "</text>\n");
  }
  for (size_t run = 0; run < runs.size(); ++run) {
    const auto& [series, previous] = runs[run];
    if (!series.contains(key)) continue;
    if (previous && runs[*previous].series.contains(key))
      svg += draw_join(runs[*previous].series.at(key), series.at(key).front(), x, y, run);
    svg += draw_line(series.at(key), x, y, run);
    if (const std::vector<Point>* marks = series.find(options.marks); marks != nullptr && !key.starts_with("val "))
      svg += draw_marks(*marks, x);
  }
  return svg;
}

std::string svg_of(size_t width, size_t height, const std::string& contents) {
  return concat("<svg xmlns='http://www.w3.org/2000/svg' width='", width, "' height='", height, "' viewBox='0 0 ",
                width, ' ', height,
                "' font-family='sans-serif' font-size='12'>\n<rect width='100%' height='100%' fill='white'/>\n",
                contents, "</svg>\n");
}

}  // namespace hookline
