// The part of a report that is about one checkpoint.

#include <openssl/evp.h>

#include <hookline/tools/cli/html.h>
#include <hookline/tools/cli/report_page.h>

namespace hookline {
namespace {

/// Of a class: its samples, its predictions, and the right ones among those.
struct Tally {
  double present = 0;
  double predicted = 0;
  double right = 0;
};

std::string name_of_class(const Review& review, int64_t label) {
  return label >= 0 && label < std::ssize(review.class_names) ? as_xml(review.class_names[label], 60)
                                                              : std::to_string(label);
}

std::string confusion_table(const Review& review, const std::map<int64_t, Tally>& tallies) {
  Rows rows{{"true &darr; predicted &rarr;"}};
  for (const auto& [label, tally] : tallies) {
    rows.front().push_back(concat("<span>", name_of_class(review, label), "</span>"));
    rows.push_back({name_of_class(review, label)});
    for (const auto& other : tallies) {
      const auto cell = review.counts.find({label, other.first});
      const int64_t count = cell != review.counts.end() ? cell->second : 0;
      const double share = count > 0 ? static_cast<double>(count) / tally.present : 0;
      rows.back().push_back(concat("<div style='background:rgba(", label == other.first ? "0,114,178," : "213,94,0,",
                                   format_fixed(0.7 * std::sqrt(share), 2), ")'>", count, "</div>"));
    }
  }
  return html_table(rows, "matrix");
}

std::string largest_confusions(const Review& review) {
  constexpr size_t kMostShown = 30;
  std::multimap<int64_t, std::pair<int64_t, int64_t>, std::greater<>> by_count;
  for (const auto& [place, count] : review.counts) {
    if (place.first != place.second) by_count.emplace(count, place);
  }
  Rows rows{{"true", "predicted", "count"}};
  for (const auto& [count, place] : by_count) {
    if (rows.size() <= kMostShown)
      rows.push_back({name_of_class(review, place.first), name_of_class(review, place.second), std::to_string(count)});
  }
  return "<p>There are too many classes to draw it. These are the largest confusions.</p>" + html_table(rows);
}

std::string class_scores(const Review& review, const std::map<int64_t, Tally>& tallies) {
  Rows rows{{"class", review.is_of_pixels ? "pixels" : "samples", "precision", "recall", "F1", "IoU"}};
  for (const auto& [label, tally] : tallies) {
    const auto [present, predicted, right] = tally;
    rows.push_back({name_of_class(review, label), format_fixed(present, 0), percent_of(right, predicted),
                    percent_of(right, present), percent_of(2 * right, present + predicted),
                    percent_of(right, present + predicted - right)});
  }
  for (std::vector<std::string>& row : rows) row.resize(row.size() - (review.is_of_pixels ? 0 : 1));
  return concat("<div class='long'>", html_table(rows), "</div>");
}

std::string embedded_png(const std::string& png) {
  std::vector<unsigned char> text(png.size() / 3 * 4 + 5);
  EVP_EncodeBlock(text.data(), reinterpret_cast<const unsigned char*>(png.data()), static_cast<int>(png.size()));
  return concat("<img alt='' src='data:image/png;base64,", text.data(), "'>");
}

std::string gallery_of(const Review& review) {
  std::string html;
  for (const Review::Mistake& mistake : review.mistakes) {
    html += review.is_of_pixels ? "<figure class='pair'>" : "<figure>";
    for (const std::string& picture : mistake.pictures) html += embedded_png(picture);
    const std::string share = percent_of(mistake.badness, 1);
    html += concat("<figcaption>",
                   review.is_of_pixels ? share + " of the pixels are wrong"
                                       : concat("predicted <b>", name_of_class(review, mistake.predicted), "</b> ",
                                                share, "<br>true ", name_of_class(review, mistake.label)),
                   "<br><small>", as_xml(mistake.name, 80), "</small></figcaption></figure>\n");
  }
  return html.empty() ? "<p>There are none.</p>" : concat("<div class='flow'>", html, "</div>");
}

}  // namespace

std::string review_section(const Review& review) {
  constexpr size_t kMostDrawn = 40;
  std::map<int64_t, Tally> tallies;
  Tally all;
  for (const auto& [place, count] : review.counts) {
    const auto number = static_cast<double>(count);
    for (Tally* tally : {&all, &tallies[place.first]}) {
      tally->present += number;
      tally->right += place.first == place.second ? number : 0;
    }
    tallies[place.second].predicted += number;
  }
  return concat("<h2>", as_xml(review.checkpoint), "</h2><p>", percent_of(all.right, all.present), " of ",
                format_fixed(all.present, 0), review.is_of_pixels ? " pixels" : " samples",
                " are right.</p><h3>Confusion matrix</h3>",
                tallies.size() <= kMostDrawn ? confusion_table(review, tallies) : largest_confusions(review),
                "<h3>Scores by class</h3>", class_scores(review, tallies), "<h3>",
                review.is_of_pixels ? "The worst images: the mask, and the prediction" : "The most confident mistakes",
                "</h3>", gallery_of(review));
}

}  // namespace hookline
