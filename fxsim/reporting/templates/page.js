// The page as a whole: its period, links, size and printing.

const DAY = 86_400_000;
const main = document.querySelector("main");
const tables = [...document.querySelectorAll("table")];
const picker = document.getElementById("period");
const dates = [...picker.querySelectorAll("input")];

tables.forEach(setUpTable);
tables.forEach(fitTable);
const charts = await Promise.all([...document.querySelectorAll("figure[data-name]")].map(Chart.load));
const timelines = charts.filter((chart) => chart.isTimeline);
const ends = timelines.flatMap((chart) => chart.figure.data.flatMap(({ x }) => [x.at(0), x.at(-1)]));
const whole = [0, -1].map((place) => ends.filter(Boolean).sort().at(place));

function layOut() {
  tables.forEach(fitTable);
  charts.forEach((chart) => chart.draw());
}

function showPeriod(times) {
  period = times && times.map((time) => time.replace(" ", "T"));
  dates.forEach((input, k) => (input.value = (period ?? whole)[k].slice(0, 10)));
  timelines.forEach((chart) => chart.draw());
}

function setUpPicker() {
  picker.hidden = false;
  dates.forEach((input, k) => {
    Object.assign(input, { min: whole[0].slice(0, 10), max: whole[1].slice(0, 10) });
    input.value = whole[k].slice(0, 10);
    input.addEventListener("change", () => {
      const [from, to] = dates.map((each) => each.value);
      if (!(from && from <= to && input.validity.valid)) return; // it is still being typed
      period = [from, `${to}T23:59:59.999`];
      timelines.forEach((chart) => chart.draw());
    });
  });
  for (const button of picker.querySelectorAll("button")) {
    const length = button.dataset.days * DAY;
    button.hidden = length >= Date.parse(`${whole[1]}Z`) - Date.parse(`${whole[0]}Z`);
    button.addEventListener("click", () => {
      const end = dates[1].value || dates[1].max;
      const start = length && new Date(Date.parse(end) - length).toISOString().slice(0, 10);
      showPeriod(start ? [start, `${end}T23:59:59.999`] : null);
    });
  }
}

// The browser is not left to follow a link, since in a notebook's frame that would load the notebook itself.
function follow(event) {
  const link = event.target.closest('a[href^="#"]');
  if (!link) return;
  event.preventDefault();
  const target = document.getElementById(link.getAttribute("href").slice(1));
  const { choice, from, to } = link.dataset;
  if (choice) charts.find((chart) => chart.element === target).choose(Number(choice));
  if (from) showPeriod([from, to]);
  if (target.matches("details")) target.open = true;
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.scrollIntoView();
}

// No script runs once the paper's width is known, so the page takes A4's width beforehand.
let unfolded = [];
addEventListener("beforeprint", () => {
  unfolded = [...document.querySelectorAll("details:not([open])")];
  unfolded.forEach((each) => (each.open = true));
  document.documentElement.classList.add("paper");
  layOut();
});
addEventListener("afterprint", () => {
  unfolded.forEach((each) => (each.open = false));
  document.documentElement.classList.remove("paper");
  layOut();
});

// A phone's window changes height as it scrolls, which needs no new layout.
let width = main.clientWidth;
addEventListener("resize", () => {
  if (width !== main.clientWidth) layOut();
  width = main.clientWidth;
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", layOut);
document.addEventListener("click", follow);
document.addEventListener(
  "toggle",
  ({ target }) => {
    target.querySelectorAll("table").forEach(fitTable);
    charts.filter((chart) => target.contains(chart.element)).forEach((chart) => chart.draw());
  },
  true,
);

if (whole[0]) setUpPicker();
layOut();
main.ariaBusy = "false";
