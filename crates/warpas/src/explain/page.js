// Selects the line of PTX or of the source that `row` belongs to, everywhere. A pane that was clicked in stays where it is.
function choose(row, clickedPane) {
  const scope = row.closest(".function");
  const source = `[data-source="${row.dataset.source}"]`;
  const same = row.dataset.line ? `[data-line="${row.dataset.line}"], .source ${source}` : source;
  for (const old of scope.querySelectorAll(".chosen")) old.classList.remove("chosen");
  for (const match of [row, ...scope.querySelectorAll(same)]) match.classList.add("chosen");
  for (const pane of scope.querySelectorAll(".pane")) {
    const shown = pane.contains(row) ? row : pane.querySelector(same);
    if (shown && pane !== clickedPane) pane.scrollTop = shown.offsetTop - pane.clientHeight / 2;
  }
  const marks = [...scope.querySelector(".sass").children].map((each, place) =>
    each.matches(".chosen") ? `M${place + 0.5} 0V256` : "");
  scope.querySelector(".cursor").setAttribute("d", marks.join(""));
}

document.addEventListener("click", (event) => {
  const plot = event.target.closest("svg");
  let row = event.target.closest("[data-line], [data-source]");
  if (plot) {
    const box = plot.getBoundingClientRect();
    const rows = plot.closest(".function").querySelector(".sass").children;
    row = rows[Math.floor(((event.clientX - box.left) / box.width) * rows.length)];
  }
  if (!row) return;
  choose(row, event.target.closest(".pane"));
  if (row.matches("tr")) row.closest(".function").querySelector(".panes").scrollIntoView({ block: "nearest" });
});

// A function opens at its peak of pressure.
for (const scope of document.querySelectorAll(".function")) {
  const showPeak = () => {
    const peak = scope.querySelector(".peak");
    if (scope.open && peak && !scope.querySelector(".chosen")) choose(peak);
  };
  scope.addEventListener("toggle", showPeak);
  showPeak();
}
