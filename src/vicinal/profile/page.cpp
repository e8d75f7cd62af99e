// All of the page is written here, with every name escaped. The script only moves what is there.
#include "vicinal/profile/page.hpp"

#include <fmt/format.h>

#include "vicinal/io/markup.hpp"
#include "vicinal/profile/plot.hpp"
#include "vicinal/profile/table.hpp"

namespace vicinal::profiling {
namespace {

constexpr std::string_view page_style = R"(
body { font: 15px/1.45 system-ui, sans-serif; color: #222; max-width: 1040px; margin: 24px auto; padding: 0 16px; }
h1 { font-size: 20px; margin-bottom: 4px; }
h2 { font-size: 17px; margin: 26px 0 8px; }
h1, li, p, #tip, td:first-child { overflow-wrap: anywhere; }
p { margin: 6px 0; color: #555; }
.note { background: #fff6dd; color: #222; padding: 6px 10px; border-radius: 4px; }
.wide { overflow-x: auto; }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; }
#ops { width: 100%; }
th, td { padding: 4px 9px; text-align: left; border-bottom: 1px solid #e6e6e6; white-space: nowrap; }
td:first-child { white-space: normal; min-width: 150px; }
.number { text-align: right; }
th button { all: unset; cursor: pointer; }
th button:focus-visible { outline: 2px solid #0072b2; }
th[aria-sort=ascending] button::after { content: " \25b2"; }
th[aria-sort=descending] button::after { content: " \25bc"; }
tr.lit { background: #eaf3fa; }
circle.lit { stroke: #000; stroke-width: 2; fill-opacity: 1; }
#tip { position: fixed; max-width: 400px; padding: 8px 10px; font-size: 13px; white-space: pre-line; pointer-events: none;
       background: #fff; border: 1px solid #bbb; border-radius: 4px; box-shadow: 0 2px 8px #0003; }
#tip::first-line { font-weight: bold; }
)";

constexpr std::string_view page_script = R"(
const tip = document.getElementById("tip");
document.addEventListener("pointermove", (event) => {
  document.querySelectorAll(".lit").forEach((part) => part.classList.remove("lit"));
  const row = event.target.closest?.("[data-row]")?.dataset.row;
  tip.hidden = row === undefined;
  if (tip.hidden) return;
  document.querySelectorAll(`[data-row="${row}"]`).forEach((part) => part.classList.add("lit"));
  tip.textContent = document.querySelector(`tr[data-row="${row}"]`).dataset.details;
  const beside = (at, size, room) => Math.max(0, at + 14 + size > room ? at - 14 - size : at + 14) + "px";
  tip.style.left = "0";
  tip.style.left = beside(event.clientX, tip.offsetWidth, document.documentElement.clientWidth);
  tip.style.top = beside(event.clientY, tip.offsetHeight, innerHeight);
});
document.querySelectorAll("#ops th").forEach((heading, column, headings) => {
  heading.addEventListener("click", () => {
    const isNumber = heading.classList.contains("number");
    const rises = heading.ariaSort ? heading.ariaSort === "descending" : !isNumber;
    headings.forEach((other) => (other.ariaSort = null));
    heading.ariaSort = rises ? "ascending" : "descending";
    const order = (a, b) => isNumber ? a.dataset.order - b.dataset.order : a.textContent.localeCompare(b.textContent);
    const body = document.querySelector("#ops tbody");
    body.append(...[...body.rows].sort((a, b) => (rises ? 1 : -1) * order(a.cells[column], b.cells[column])));
  });
});
)";

std::string element(std::string_view tag, std::string_view text, std::string_view attributes = {}) {
  return fmt::format("<{0}{1}{2}>{3}</{0}>\n", tag, attributes.empty() ? "" : " ", attributes,
                     escape_markup(text));
}

/// What hovering shows.
std::string details_of(const ProfileRow& row, bool with_rank) {
  std::string text = fmt::format("{}\n{}{} call{} of {}\n", row.name,
                                 with_rank ? fmt::format("rank {}, ", row.rank) : "", row.calls,
                                 row.calls > 1 ? "s" : "",
                                 format_amount(row.seconds / static_cast<double>(row.calls), "s"));
  for (const Resource resource : resources) {
    if (row.fractions[resource] == 0) continue;
    text += fmt::format("{}: {}, {} of its roof", name_of(resource),
                        format_rate(row.amounts[resource] / row.seconds, resource),
                        format_fraction(row.fractions[resource]));
    text += is_memory(resource)
                ? fmt::format(", {:.3g} FLOP/B\n", row.amounts.flops() / row.amounts[resource])
                : "\n";
  }
  return text + row.verdict;
}

std::string verdict_list(const Profile& profile) {
  std::string html = "<h2>What limits the longest</h2>\n<ol>\n";
  for (const ProfileRow* row : profile.top_rows()) {
    html += fmt::format("<li><b>{}</b>, {}. {}</li>\n", escape_markup(row->name),
                        format_amount(row->seconds, "s"), escape_markup(row->verdict));
  }
  return html + "</ol>\n";
}

std::string op_table(const Profile& profile) {
  const std::vector<TableColumn> columns = table_columns(profile);
  const bool has_ranks = profile.has_ranks();
  std::string html = "<h2>All work</h2>\n<div class='wide'><table id='ops'>\n<thead><tr>\n";
  for (const TableColumn& column : columns) {
    html += fmt::format("<th{}{}><button>{}</button></th>\n",
                        column.holds_numbers ? " class='number'" : "",
                        column.heading == "time" ? " aria-sort='descending'" : "", column.heading);
  }
  html += "</tr></thead>\n<tbody>\n";
  for (std::size_t row = 0; row < profile.rows.size(); ++row) {
    html += fmt::format("<tr data-row='{}' data-details='{}'>\n", row,
                        escape_markup(details_of(profile.rows[row], has_ranks)));
    for (const TableColumn& column : columns) {
      const TableCell& cell = column.cells[row];
      html += element(
          "td", cell.text,
          column.holds_numbers ? fmt::format("class='number' data-order='{}'", cell.order) : "");
    }
    html += "</tr>\n";
  }
  return html + "</tbody>\n</table></div>\n";
}

std::string ceiling_table(const Ceilings& ceilings) {
  std::string html = "<h2>Ceilings</h2>\n<table id='ceilings'>\n";
  for (const Resource resource : resources) {
    if (ceilings.rates[resource] <= 0) continue;
    html += "<tr>" + element("td", name_of(resource)) +
            element("td", format_rate(ceilings.rates[resource], resource), "class='number'") +
            "</tr>\n";
  }
  return html + "</table>\n";
}

}  // namespace

std::string to_html(const Profile& profile) {
  std::string body = element("h1", profile.title);
  if (!profile.rows.empty()) body += element("p", profile.source());
  for (const std::string& note : profile.notes) body += element("p", note, "class='note'");
  body += draw_roofline(profile);
  if (!profile.rows.empty()) {
    body += element("p",
                    "An op has a dot for each level of memory where its traffic differs, in that "
                    "level's colour, and a larger one the longer it takes. Work without FLOPs is "
                    "only in the table.") +
            verdict_list(profile) + op_table(profile);
  }
  if (!profile.wait_seconds.empty()) body += element("p", describe_waits(profile));
  return fmt::format(
      "<!doctype html>\n<html lang='en'>\n<meta charset='utf-8'>\n"
      "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
      "<meta http-equiv='Content-Security-Policy' content=\"default-src 'none'; style-src "
      "'unsafe-inline'; script-src 'unsafe-inline'\">\n"
      "{}<style>{}</style>\n{}{}<div id='tip' hidden></div>\n<script>{}</script>\n</html>\n",
      element("title", profile.title), page_style, body, ceiling_table(profile.ceilings),
      page_script);
}

}  // namespace vicinal::profiling
