// Plotly's own toolbar would offer to upload the chart.
const config = {
  responsive: true,
  displaylogo: false,
  showSendToCloud: false,
  modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
};

// A folded chart has no width to draw in, so it waits until its section opens.
function draw() {
  for (const chart of document.querySelectorAll(".chart:empty")) {
    if (!chart.closest("details:not([open])")) {
      Plotly.newPlot(chart, { ...JSON.parse(chart.nextElementSibling.textContent), config });
    }
  }
}
document.addEventListener("toggle", draw, true);
draw();

// In a notebook's frame, following the link would load the notebook itself.
document.querySelector('a[href="#assumptions"]')?.addEventListener("click", (event) => {
  event.preventDefault();
  document.getElementById("assumptions").scrollIntoView();
});
