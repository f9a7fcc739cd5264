// A click on a line, an instruction, a table row or the plot selects one line of PTX everywhere.
document.addEventListener("click", (event) => {
  const scope = event.target.closest(".function");
  const plot = event.target.closest("svg");
  let row = event.target.closest("[data-line]");
  if (plot) {
    const box = plot.getBoundingClientRect();
    const rows = scope.querySelector(".sass").children;
    row = rows[Math.floor(((event.clientX - box.left) / box.width) * rows.length)];
  }
  if (!row) return;
  const same = `[data-line="${row.dataset.line}"]`;
  for (const old of scope.querySelectorAll(".chosen")) old.classList.remove("chosen");
  for (const match of scope.querySelectorAll(same)) match.classList.add("chosen");
  for (const pane of scope.querySelectorAll(".pane")) {
    const shown = pane.contains(row) ? plot && row : pane.querySelector(same);
    if (shown) pane.scrollTop = shown.offsetTop - pane.clientHeight / 2;
  }
  if (row.matches("tr")) scope.querySelector(".panes").scrollIntoView({ block: "nearest" });
});
