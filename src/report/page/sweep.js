// sennit sweep. Seeds are repeats of one setting, so they are averaged and shown as a band.

const MOST_CURVES = 10;
const MOST_HEAT_CELLS = 10000;

const RELATIVE_SPEED = "speed against the fastest";

/** The table's columns after the times: the first few of these that differ between points. */
const LISTED_FIGURES = [
  "jobs.0.training.exposed_s",
  "jobs.0.training.mfu",
  "jobs.0.inference.token.time_s",
  "jobs.0.collective.bus_bytes_per_s",
  "bill.network_usd",
  "network.drops",
  "network.pfc_pauses",
  "network.trims",
  "jobs.0.flows.p99_s",
];

/** The grid as axes that know each point's choice. Zipped lists are one axis. */
function sweepAxes({axes, is_zipped: isZipped, points}) {
  if (isZipped) {
    const values = axes[0].values.map((_, index) =>
      axes.map((axis) => axis.values[index]).join(" / "),
    );
    return [{key: axes.map(({key}) => key).join(" / "), values, choiceAt: (point) => point}];
  }
  let stride = points;
  return axes.map(({key, values}) => {
    const own = (stride /= values.length);
    return {key, values, choiceAt: (point) => Math.floor(point / own) % values.length};
  });
}

/** An axis of numbers if all its values are, in one unit, and else an axis of names. */
function placesOn({key, values}) {
  const parts = values.map((text) => /^(\d+(?:\.\d+)?(?:e-?\d+)?) ?([a-z/]*)$/i.exec(text));
  if (values.length < 3 || parts.some((part) => !part || part[2] !== parts[0][2])) {
    return [values.map((_, index) => index), {title: key, unit: "count", names: values}];
  }
  const places = parts.map((part) => Number(part[1]));
  const title = parts[0][2] ? `${key} (${parts[0][2]})` : key;
  return [
    places,
    {title, unit: "count", isLog: key !== "seed" && spansMuch(places), isTight: true},
  ];
}

/** The known values of `column`, listed by `keyOf` their points. A null key leaves a point out. */
function gather(column, keyOf) {
  const groups = new Map();
  column.forEach((value, point) => {
    const key = value === null ? null : keyOf(point);
    if (key === null) return;
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(value);
  });
  return groups;
}

/** Whether a point would be no use even as the only choice. A fault is no flaw of the design's. */
const isFlawed = (standing) => standing.ruled_out.some((reason) => reason !== "fault");

function sweepCharts(name, column, across, by, isShown, {standingOf, estimates}) {
  const unit = name === RELATIVE_SPEED ? "share" : unitOfFigure(name);
  const title = titleOfFigure(name) + (estimates.includes(name) ? " (estimated)" : "");
  const placeOf = (point) =>
    isShown(point) ? `${across.choiceAt(point)} ${by?.choiceAt(point) ?? 0}` : null;
  const groups = gather(column, placeOf);
  const flawed = gather(column, (point) => (isFlawed(standingOf(point)) ? placeOf(point) : null));
  const [places, xAxis] = placesOn(across);
  const order = places.map((_, index) => index).sort((a, b) => places[a] - places[b]);
  const curveNames = by ? by.values.map((value) => `${by.key} = ${value}`) : [title];
  const hasRepeats = [...groups.values()].some((values) => values.length > 1);
  const line = (curve, reduce) =>
    order.map((index) => {
      const values = groups.get(`${index} ${curve}`);
      return [places[index], values ? reduce(values) : null];
    });
  const shown = curveNames.slice(0, MOST_CURVES);
  const curves = shown.map((text, curve) => ({
    name: text,
    points: line(curve, meanOf),
    pointRadius: order.map((index) =>
      flawed.has(`${index} ${curve}`) ? 7 : 3 * (places.length <= 60),
    ),
    pointStyle: order.map((index) => (flawed.has(`${index} ${curve}`) ? "crossRot" : "circle")),
  }));
  const bands = !hasRepeats
    ? []
    : shown.flatMap((text, curve) =>
        [
          [least, "least", false],
          [greatest, "most", "-1"],
        ].map(([reduce, end, fill]) => ({
          name: `${text}, ${end}`,
          points: line(curve, reduce),
          colour: `${colourOf(curve)}30`,
          borderWidth: 0,
          pointRadius: 0,
          fill,
          isUnlisted: true,
        })),
      );
  const yAxis = {title, unit, isLog: spansMuch([...groups.values()].flat())};
  const hasMap = by && across.values.length * by.values.length <= MOST_HEAT_CELLS;
  return [
    lineChart(`${title} by ${across.key}`, xAxis, yAxis, [...curves, ...bands], {height: 340}) ??
      note("No point that finished has this figure."),
    flawed.size > 0 &&
      note("A cross does not fit in memory or misses an SLA, and is left out of any map."),
    hasRepeats &&
      note("A line is the mean over the seeds, and its band runs from the least to the most."),
    curveNames.length > MOST_CURVES &&
      note(`The first ${MOST_CURVES} of ${curveNames.length} curves.`),
    hasMap &&
      heatMap(
        `${title} by ${across.key} and ${by.key}`,
        {title: across.key, names: across.values},
        {title: by.key, names: by.values},
        unit,
        (x, y) => (flawed.has(`${x} ${y}`) ? null : meanOf(groups.get(`${x} ${y}`))),
      ),
  ];
}

/** Menus for the figure, for the two axes to draw, and for a value of each other axis. */
function sweepExplorer(settings, figures, marks) {
  const names = Object.keys(figures);
  const isNumeric = (axis) => axis.values.every((text) => /^\d/.test(text));
  const axes = [...settings].sort(
    (a, b) => isNumeric(b) - isNumeric(a) || b.values.length - a.values.length,
  );
  const keysOf = (list) => list.map(({key}) => key);
  const withAxes = (name, across, by) => {
    const rest = axes.filter((axis) => axis !== across && axis !== by);
    return chooser(
      rest.map(({key, values}) => ({name: key, options: values})),
      (...choices) =>
        sweepCharts(
          name,
          figures[name],
          across,
          by,
          (point) => rest.every((axis, index) => axis.choiceAt(point) === choices[index]),
          marks,
        ),
    );
  };
  return (
    names.length > 0 &&
    chooser(
      [
        {name: "Figure", options: names},
        {name: "Across", options: keysOf(axes)},
      ],
      (chosen, across) => {
        const others = axes.filter((_, index) => index !== across);
        return chooser([{name: "A curve for each", options: keysOf(others)}], (by) =>
          withAxes(names[chosen], axes[across], others[by]),
        );
      },
    )
  );
}

/** A setting is ranked only if none of its seeds is ruled out. */
function sweepAnswer(settings, times, points, standingOf) {
  const describe = (point) =>
    settings.map((axis) => `${axis.key} = ${axis.values[axis.choiceAt(point)]}`).join(", ");
  const finished = times.filter((time) => time !== null);
  if (finished.length === 0) return `None of the ${counted(points, "point")} finished.`;
  const ruledOut = times.map((_, point) => point).filter((point) => standingOf(point).words);
  const unranked = new Set(ruledOut.map(describe));
  const others = [...gather(ruledOut, (at) => standingOf(ruledOut[at]).words)]
    .map(([words, list]) => `\nRuled out: ${counted(list.length, "point")} (${words}).`)
    .join("");
  const means = [...gather(times, describe)]
    .filter(([text]) => !unranked.has(text))
    .map(([text, values]) => [text, meanOf(values)]);
  if (means.length === 0) {
    const [low, high] = [least(finished), greatest(finished)].map((time) => show("time", time));
    return `No setting is ranked, and those that finish take from ${low} to ${high}.${others}`;
  }
  const [fastest, slowest] = [
    bestBy(means, ([, time]) => -time),
    bestBy(means, ([, time]) => time),
  ];
  const time = show("time", fastest[1]);
  if (means.length === 1 && others) return `Only ${fastest[0]} is ranked, at ${time}.${others}`;
  if (fastest[1] === slowest[1]) return `Every point that is ranked takes ${time}.${others}`;
  const last = `The slowest is ${slowest[0]}, at ${show("time", slowest[1])}.`;
  return `The fastest is ${fastest[0]}, at ${time}.\n${last}${others}`;
}

/** Efficiency, where the fastest point that is ranked is the ideal: one site, say. */
function withRelativeSpeed({time_s: times, ...others}, standingOf) {
  if (!times) return others;
  const fastest = least(times.filter((_, point) => !standingOf(point).words));
  if (fastest === Infinity) return {time_s: times, ...others};
  const speeds = times.map((time) => (time > 0 ? fastest / time : null));
  return {time_s: times, [RELATIVE_SPEED]: speeds, ...others};
}

function sweepPage(result, drawn) {
  const {figures, points} = drawn;
  const {kinds, by_point: kindOf, estimates} = drawn.standings;
  const standingOf = (point) => kinds[kindOf[point] ?? 0];
  const hasUnranked = kinds.length > 1;
  const axes = sweepAxes(drawn);
  const unseeded = axes.filter(({key, values}) => key !== "seed" && values.length > 1);
  const settings = unseeded.length > 0 ? unseeded : [bestBy(axes, ({values}) => values.length)];
  const statuses = new Map(result.troubles.map(({point, status}) => [point, status]));
  const jobTimes = Object.keys(figures).filter(
    (name) =>
      /^jobs\.\d+\.time_s$/.test(name) &&
      figures[name].some((time, point) => time !== figures.time_s[point]),
  );
  const listed = ["time_s", ...jobTimes, ...LISTED_FIGURES]
    .filter((name) => name in figures)
    .slice(0, 5);
  const row = (_, point) => [
    point,
    ...axes.map((axis) => axis.values[axis.choiceAt(point)]),
    ...listed.map((name, index) =>
      index === 0 && statuses.has(point)
        ? verdict(false, statuses.get(point))
        : showFigure(
            {estimates: figures[name][point] === null ? [] : estimates},
            name,
            unitOfFigure(name),
            figures[name][point],
          ),
    ),
    ...(hasUnranked ? [verdict(false, standingOf(point).words)] : []),
  ];
  return [
    lead(
      sweepAnswer(settings, figures.time_s ?? [], points, standingOf),
      `${counted(points, "point")}, simulated on the ${result.engine}.`,
    ),
    alerts([
      ...(result.missing > 0 ? [`Not yet run: ${counted(result.missing, "point")}.`] : []),
      ...result.troubles.map(({point, status, message}) => `Point ${point}, ${status}: ${message}`),
    ]),
    sweepExplorer(settings, withRelativeSpeed(figures, standingOf), {standingOf, estimates}),
    section(
      "Points",
      table(
        [
          "Point",
          ...axes.map(({key}) => key),
          ...listed.map(titleOfFigure),
          ...(hasUnranked ? ["ruled out"] : []),
        ],
        Array.from({length: Math.min(points, MOST_ROWS)}, row),
        1 + axes.length,
      ),
      listed.some((name) => estimates.includes(name)) && note("A figure after ~ is an estimate."),
      note("results.csv holds every point and every figure."),
    ),
    scenarioSection(result, "Of the first point, with every default"),
  ];
}
