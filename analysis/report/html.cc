#include "analysis/report/html.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "analysis/drift/verdict.h"
#include "core/base/text.h"

namespace exparse::html {

std::string Text(const std::string& text) {
  constexpr size_t kMaxBytes = 400;
  return absl::StrReplaceAll(
      Printable(Abridge(text, kMaxBytes)),
      {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

std::string Chart(const std::string& name, const std::vector<Bar>& bars, bool has_baseline) {
  constexpr double kHeight = 70;
  const double width = has_baseline ? 360 : 540;
  const double pitch = width / static_cast<double>(bars.size());
  double tallest = 1e-9;
  for (const Bar& bar : bars) tallest = std::max({tallest, bar.baseline_share, bar.live_share});
  std::string svg = absl::StrFormat(
      R"(<svg role=img aria-label="%s" viewBox="0 0 %.0f %.0f" font-size=9 text-anchor=middle fill=currentColor>)",
      Text(name), width, kHeight + 14);
  for (size_t i = 0; i < bars.size(); ++i) {
    const Bar& bar = bars[i];
    const double middle = (static_cast<double>(i) + 0.5) * pitch;
    const auto draw = [&](const char* kind, const char* color, double share, double breadth) {
      const double height = kHeight * share / tallest;
      absl::StrAppendFormat(&svg,
                            R"(<rect class=%s fill="%s" x=%.1f y=%.1f width=%.1f height="%.1f"/>)",
                            kind, color, middle - breadth / 2, kHeight - height, breadth, height);
    };
    absl::StrAppend(&svg, "<g><title>", Text(bar.title), ": ", WholePercent(bar.live_share),
                    has_baseline ? ", was " + WholePercent(bar.baseline_share) : "", "</title>");
    if (has_baseline) draw("baseline", "#8886", bar.baseline_share, pitch - 2);
    draw("live", "#d9453b", bar.live_share, has_baseline ? pitch / 2.5 : pitch - 2);
    absl::StrAppendFormat(&svg, "<text x=%.1f y=%.0f>%s</text></g>", middle, kHeight + 11,
                          Text(bar.label));
  }
  return svg + "</svg>";
}

}  // namespace exparse::html
