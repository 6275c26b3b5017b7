// Line and bar charts. An axis is {title, unit}, and its title or its ticks show the unit.

const COLOURS = [
  "#0072b2",
  "#d55e00",
  "#009e73",
  "#cc79a7",
  "#e69f00",
  "#56b4e9",
  "#6a3d9a",
  "#7f7f7f",
  "#8c564b",
  "#1b2430",
];
const colourOf = (index) => COLOURS[index % COLOURS.length];

/** Earlier curves lie on top, so later ones are wider, and show even where they are the same. */
const layered = (index) => ({borderWidth: 1.4 + 0.9 * Math.min(index, 3)});

const unpainted = [];

/** A chart can be laid out only once its canvas is on the page. */
function paintCharts() {
  for (const [canvas, config] of unpainted.splice(0)) new Chart(canvas, config);
}

function chart(caption, height, config) {
  const canvas = html("canvas", {role: "img", "aria-label": caption});
  Object.assign(config.options, {animation: false, maintainAspectRatio: false});
  config.options.plugins.legend = {
    display: config.data.datasets.filter(({isUnlisted}) => !isUnlisted).length > 1,
    position: "bottom",
    labels: {
      boxWidth: 12,
      boxHeight: 12,
      filter: ({datasetIndex}, {datasets}) => !datasets[datasetIndex].isUnlisted,
    },
  };
  unpainted.push([canvas, config]);
  return figure(caption, html("div", {class: "plot", style: `height: ${height}px`}, canvas));
}

/** Ticks at 1, 2 and 5, or at decades where those would crowd. */
function logScale(title, unit, [factor, symbol], [low, top]) {
  const leading = top / low > 1e3 ? /^1\.0/ : /^[125]\.0/;
  // "1 kB, 1 GB" reads better than "0.001, 1,000". Decades of minutes make no round hours.
  const hasOwnUnits = unit === "bytes" || (unit === "time" && top < 100);
  const text = (value) => (hasOwnUnits ? show(unit, value * factor * (1 + 1e-9)) : digits(value));
  const decade = 10 ** Math.floor(Math.log10(low / factor));
  return {
    type: "logarithmic",
    min: decade * ([5, 2].find((times) => times * decade <= low / factor) ?? 1),
    title: {display: true, text: symbol && !hasOwnUnits ? `${title} (${symbol})` : title},
    ticks: {
      maxRotation: 0,
      callback: (value) => (leading.test(value.toExponential(1)) ? text(value) : null),
    },
  };
}

/**
 * Returns the factor by which to divide the values, and the scale that shows them so. It ends at
 * `max`, or at a round number past `reach`.
 */
function scaleFor({title, unit, isLog, max, reach, isTight}, values) {
  const [low, top] = [least(values), max ?? reach ?? greatest(values)];
  const multiple = multipleFor(unit, isLog ? Math.sqrt(low * top) : top);
  const [factor, symbol] = multiple;
  const scale = isLog
    ? logScale(title, unit, multiple, [low, top])
    : {
        type: "linear",
        title: {display: true, text: symbol ? `${title} (${symbol})` : title},
        beginAtZero: !isTight,
        ticks: {maxRotation: 0, includeBounds: false},
      };
  scale.grid = {color: "#eceff3"};
  // Chart.js would write 1.000000E-5.
  if (!isLog && top / factor < 1e-3) scale.ticks.callback = (value) => digits(value);
  if (max > 0) scale.max = max / factor;
  if (reach > 0) scale.suggestedMax = reach / factor;
  if (unit === "count" && values.every(Number.isInteger)) scale.ticks.precision = 0;
  return [factor, scale];
}

const MOST_MARK_LABELS = 3;
const MARK_LABEL_PITCH = 14;

/** Draws {from, to, text} along the x axis: a line, and a band if it has an end. Texts go above. */
function marksPlugin(marks, factor) {
  return {
    id: "marks",
    afterDatasetsDraw({ctx, chartArea: area, scales}) {
      const place = (value) => Math.min(scales.x.getPixelForValue(value / factor), area.right);
      ctx.save();
      marks.forEach(({from, to, text, colour = "#b3261e"}, index) => {
        const x = place(from);
        ctx.fillStyle = `${colour}12`;
        if (to > from) ctx.fillRect(x, area.top, place(to) - x, area.height);
        ctx.fillStyle = colour;
        ctx.fillRect(x - 0.5, area.top - 4, 1.5, area.height + 4);
        if (index >= MOST_MARK_LABELS) return;
        ctx.font = `12px ${Chart.defaults.font.family}`;
        ctx.textBaseline = "alphabetic";
        ctx.textAlign = x + ctx.measureText(text).width + 8 > area.right ? "right" : "left";
        ctx.fillText(text, x, area.top - 7 - MARK_LABEL_PITCH * index);
      });
      ctx.restore();
    },
  };
}

/**
 * Each curve is {name, points: [[x, y]], ...}, perhaps with its points' `names`.
 * The rest is passed to Chart.js.
 */
function lineChart(caption, x, y, curves, {marks = [], height = 280, markRows} = {}) {
  const points = curves.flatMap((curve) => curve.points).filter((point) => point[1] !== null);
  if (points.length === 0) return null;
  const [xFactor, xScale] = scaleFor(
    x,
    points.map((point) => point[0]),
  );
  const [yFactor, yScale] = scaleFor(
    y,
    points.map((point) => point[1]),
  );
  if (x.names) {
    Object.assign(xScale, {min: -0.5, max: x.names.length - 0.5});
    xScale.ticks.callback = (value) =>
      x.names[value] === undefined ? null : shorten(x.names[value], 20);
  }
  const datasets = curves.map(({name, points: own, colour, ...rest}, index) => ({
    label: shorten(name, 48),
    data: own.map(([a, b]) => ({x: a / xFactor, y: b === null ? null : b / yFactor})),
    borderColor: colour ?? colourOf(index),
    backgroundColor: colour ?? colourOf(index),
    borderDash: index >= COLOURS.length ? [5, 3] : [],
    borderWidth: 1.6,
    pointRadius: own.length === 1 ? 4 : 0,
    clip: 5,
    ...rest,
  }));
  const callbacks = {
    title: ([{parsed}]) => x.names?.[parsed.x] ?? show(x.unit, parsed.x * xFactor),
    label: ({dataset, dataIndex, parsed}) =>
      `${dataset.names?.[dataIndex] ?? dataset.label}: ${show(y.unit, parsed.y * yFactor)}`,
  };
  const rows = Math.min(markRows ?? marks.length, MOST_MARK_LABELS);
  const headroom = rows > 0 ? 6 + MARK_LABEL_PITCH * rows : 0;
  return chart(caption, height + headroom, {
    type: "line",
    data: {datasets},
    options: {
      scales: {x: xScale, y: yScale},
      layout: {padding: {top: headroom}},
      interaction: {mode: "nearest", intersect: false},
      plugins: {tooltip: {callbacks}},
    },
    plugins: [marksPlugin(marks, xFactor)],
  });
}

/** A bar for each name, stacked from parts that are {name, values, colour}. Totals are written. */
function barChart(caption, axis, names, parts) {
  const totals = names.map((_, row) => sum(parts.map((part) => part.values[row] ?? 0)));
  if (!totals.some((total) => total > 0)) return null;
  const [factor, scale] = scaleFor(axis, totals);
  const datasets = parts
    .map((part, index) => ({
      label: part.name,
      data: part.values.map((value) => value / factor),
      backgroundColor: part.colour ?? colourOf(index),
      maxBarThickness: 26,
    }))
    .filter(({data}) => data.some((value) => value > 0));
  const writeTotals = {
    id: "totals",
    afterDatasetsDraw({ctx, scales}) {
      ctx.save();
      Object.assign(ctx, {fillStyle: "#1b2430", textBaseline: "middle", textAlign: "left"});
      ctx.font = `12px ${Chart.defaults.font.family}`;
      totals.forEach((total, row) => {
        const isKnown = parts.some((part) => Number.isFinite(part.values[row]));
        ctx.fillText(
          isKnown ? show(axis.unit, total) : "–",
          scales.x.getPixelForValue(total / factor) + 6,
          scales.y.getPixelForValue(row),
        );
      });
      ctx.restore();
    },
  };
  const describe = ({dataset, parsed, dataIndex}) =>
    `${dataset.label}: ${show(axis.unit, parsed.x * factor)} (${show(
      "share",
      (parsed.x * factor) / totals[dataIndex],
    )})`;
  return chart(caption, (datasets.length > 1 ? 96 : 64) + 30 * names.length, {
    type: "bar",
    data: {labels: names.map((name) => shorten(name)), datasets},
    options: {
      indexAxis: "y",
      layout: {padding: {right: 96}},
      scales: {
        x: {...scale, stacked: true},
        y: {stacked: true, grid: {display: false}, ticks: {autoSkip: false}},
      },
      plugins: {tooltip: {callbacks: {label: describe}}},
    },
    plugins: [writeTotals],
  });
}

/** A logarithmic axis helps where positive values span much. */
const spansMuch = (values) => least(values) > 0 && greatest(values) / least(values) >= 30;
