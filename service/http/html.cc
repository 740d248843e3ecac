#include "service/http/html.h"

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/text.h"

namespace exparse::html {
namespace {

constexpr char kStyle[] = R"css(
:root { color-scheme: light dark; --line: #8884; --ink: #3274d9; --bad: #d9453b; }
body { font: 14px/1.45 system-ui, sans-serif; max-width: 72rem; margin: 1.5rem auto; padding: 0 1rem; }
h1 { margin: 0; } h2 { margin: 2rem 0 0; overflow-wrap: anywhere; }
p, figcaption { margin: .2rem 0 .6rem; opacity: .75; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .6rem; border-bottom: 1px solid var(--line); text-align: left; overflow-wrap: anywhere; }
th button { all: unset; cursor: pointer; } th button:focus-visible { outline: 2px solid var(--ink); }
th[aria-sort=ascending]::after { content: " \25B2"; } th[aria-sort=descending]::after { content: " \25BC"; }
.time { white-space: nowrap; } .number { text-align: right; white-space: nowrap; } .bad { color: var(--bad); font-weight: 600; }
a { color: var(--ink); }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(21rem, 1fr)); gap: .5rem 2rem; }
.charts.wide { grid-template-columns: repeat(auto-fit, minmax(24rem, 1fr)); }
figure { margin: .5rem 0; overflow-wrap: anywhere; } figcaption b { display: block; }
figure.drifted { --ink: var(--bad); } figure.drifted figcaption { color: var(--bad); opacity: 1; }
svg .live { fill: var(--ink); }
.bar { display: inline-block; width: 7rem; height: .6rem; margin-left: .5rem; background: var(--line); }
.bar span { display: block; height: 100%; background: var(--bad); }
)css";

constexpr char kScript[] = R"js(
for (const button of document.querySelectorAll("th button")) button.onclick = () => {
  const header = button.parentElement, table = header.closest("table"), body = table.tBodies[0];
  const numeric = header.classList.contains("number");
  const was = header.getAttribute("aria-sort");
  const sign = (was ? was === "descending" : !numeric) ? 1 : -1;
  for (const other of table.querySelectorAll("th")) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const cell = row => row.cells[header.cellIndex];
  const order = numeric ? (a, b) => cell(a).dataset.value - cell(b).dataset.value
                        : (a, b) => cell(a).textContent.localeCompare(cell(b).textContent);
  for (const row of [...body.rows].sort((a, b) => sign * order(a, b))) body.append(row);
};
)js";

}  // namespace

std::string ConfigLink(const std::string& label) {
  std::string link = "<a href=\"config?name=";
  for (const char c : label) {
    const bool is_plain = absl::ascii_isalnum(c) || c == '_' || c == '-' || c == '.';
    link += is_plain ? std::string(1, c) : absl::StrFormat("%%%02X", static_cast<unsigned char>(c));
  }
  return absl::StrCat(link, "\">", Text(label), "</a>");
}

std::string LabelInQuery(const std::string& query) {
  std::string label;
  for (absl::string_view text : absl::StrSplit(query, '&')) {
    if (!absl::ConsumePrefix(&text, "name=")) continue;
    while (!text.empty()) {
      int byte = text[0] == '+' ? ' ' : text[0];
      const bool is_escape =
          text.size() >= 3 && text[0] == '%' && absl::SimpleHexAtoi(text.substr(1, 2), &byte);
      label += static_cast<char>(byte);
      text.remove_prefix(is_escape ? 3 : 1);
    }
    break;
  }
  return label;
}

std::string PageStart(const std::string& title) {
  return absl::StrCat(
      R"(<!doctype html><html lang=en><meta charset=utf-8><meta name=viewport content="width=device-width">)",
      "<title>", Text(title), "</title><style>", kStyle, "</style><h1>", Text(title), "</h1>");
}

HttpResponse FinishPage(PageText& page, int status) {
  page.Append(absl::StrCat("<script>", kScript, "</script></html>"));
  return page.Finish({.status = status,
                      .content_type = "text/html; charset=utf-8",
                      .security_policy = absl::StrCat(
                          "default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-",
                          absl::Base64Escape(Sha256(kScript)), "'")});
}

std::string TableStart(absl::Span<const char* const> words, absl::Span<const char* const> numbers) {
  std::string html = "<table><thead><tr>";
  for (const char* title : words) absl::StrAppend(&html, "<th><button>", title, "</button></th>");
  for (const char* title : numbers)
    absl::StrAppend(&html, "<th class=number><button>", title, "</button></th>");
  return html + "</tr></thead><tbody>";
}

std::string NumberCell(double value, const std::string& shown, bool is_bad) {
  return absl::StrFormat(R"(<td class="number%s" data-value=%.9g>%s</td>)", is_bad ? " bad" : "",
                         value, shown);
}

std::string CountCell(uint64_t count, bool is_bad_if_any) {
  return NumberCell(static_cast<double>(count), absl::StrCat(count), is_bad_if_any && count > 0);
}

}  // namespace exparse::html
