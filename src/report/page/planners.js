// sennit plan layout and plan fabric.

function layoutRow(layout, index) {
  const {settings, step_range_s: range} = layout;
  const chunks = settings.interleave > 1 ? ` × ${settings.interleave}` : "";
  const layers = settings.recompute_layers ? `, ${counted(settings.recompute_layers, "layer")}` : "";
  const replicas = settings.shard_replicas > 1 ? `, ${settings.shard_replicas} replicas` : "";
  return [
    `${index + 1}${layout.too_close_to_call ? " =" : ""}`,
    layout.name,
    settings.pp > 1 ? settings.schedule + chunks : "–",
    settings.recompute + layers,
    `${settings.sharding}${settings.reshard ? ", resharded" : ""}${replicas}`,
    settings.micro_batch,
    show("time", layout.step_s),
    `${show("time", range[0], 3)} to ${show("time", range[1], 3)}`,
    show("bytes", layout.memory_bytes, 3),
    show("share", layout.mfu),
  ];
}

const searchSection = ({notes}) =>
  section(
    "The search",
    notes.map((line) => html("p", {}, line)),
  );

function layoutPlanPage(result) {
  const {layouts} = result;
  const drawn = layouts.slice(0, 20);
  const headings = ["", "Degrees", "schedule", "recompute", "sharding", "micro-batch", "step"];
  return [
    lead(result.conclusion),
    alerts(result.warnings),
    barChart(
      "One step of each layout",
      {title: "Time", unit: "time"},
      drawn.map(({name}, index) => `${index + 1}. ${name}`),
      Object.keys(drawn[0]?.breakdown_s ?? {}).map((part) => ({
        name: titleOfFigure(part),
        values: drawn.map((layout) => layout.breakdown_s[part]),
      })),
    ),
    section("Layouts", table([...headings, "expect", "memory", "MFU"], layouts.map(layoutRow), 5)),
    layouts[0]?.export && section("The first, exported", html("pre", {}, layouts[0].export)),
    searchSection(result),
    section(
      "Scenarios",
      drawn.map((layout, index) => scenarioDetails(`${index + 1}. ${layout.name}`, layout)),
    ),
  ];
}

/** Each condition has its designs as dots, and its frontier as a line through larger ones. */
function frontierCurves(tried, condition, index) {
  const timed = tried.filter(({conditions}) => conditions[condition]?.step_s > 0);
  const curveOf = (designs) => ({
    colour: colourOf(index),
    points: designs.map((design) => [design.network_usd, design.conditions[condition].step_s]),
    names: designs.map(({name}) => `${name}; ${condition}`),
  });
  const isOnFrontier = ({conditions}) => conditions[condition].frontier;
  const rest = timed.filter((design) => !isOnFrontier(design));
  return [
    {
      ...curveOf(timed.filter(isOnFrontier)),
      ...layered(index),
      name: `frontier, ${condition}`,
      stepped: true,
      pointRadius: 3.5 + index,
    },
    {
      ...curveOf(rest),
      name: condition,
      backgroundColor: "#fff",
      showLine: false,
      pointRadius: 3,
      isUnlisted: true,
    },
  ];
}

/** Designs that take more than `reach` times the best step are left out. */
function frontierChart(caption, result, reach) {
  const {tried, designs, within, best_step_s: best} = result;
  const curves = Object.keys(result.best_steps_s).flatMap((condition, index) =>
    frontierCurves(tried, condition, index),
  );
  for (const curve of curves) {
    const isNear = (_, at) => curve.points[at][1] <= best * reach;
    [curve.points, curve.names] = [curve.points.filter(isNear), curve.names.filter(isNear)];
  }
  const points = curves.flatMap((curve) => curve.points);
  const costs = points.map(([usd]) => usd);
  const limit = {
    name: `${show("share", within)} over the best tidy step`,
    colour: "#7f7f7f",
    points: [least(costs), greatest(costs)].map((usd) => [usd, best * (1 + within)]),
    borderDash: [5, 4],
  };
  const marks = designs.slice(0, 1).map(({network_usd: from}) => ({
    from,
    text: "the cheapest that holds",
    colour: "#1a7340",
  }));
  return lineChart(
    caption,
    {title: "Network cost", unit: "usd", isTight: true},
    {title: "Step", unit: "time", isTight: true, isLog: spansMuch(points.map(([, step]) => step))},
    [...curves.filter((curve) => curve.points.length > 0), limit],
    {marks, height: 380},
  );
}

function fabricTable(result, designs) {
  const conditions = Object.keys(result.best_steps_s);
  const excess = (run) => {
    if (!run) return "–";
    if (run.problem) return html("span", {class: "bad", title: run.problem}, "fails");
    return verdict(run.excess <= result.within, `+${(100 * run.excess).toFixed(2)}%`);
  };
  return table(
    ["Design", "network", "power", "step", ...conditions],
    designs.map((design) => [
      design.name,
      show("usd", design.network_usd),
      show("watts", design.bill.network_watts),
      show("time", design.step_s),
      ...conditions.map((condition) => excess(design.conditions[condition])),
    ]),
  );
}

function fabricPlanPage(result) {
  const {designs, tried, best_step_s: best} = result;
  const near = 1 + Math.max(4 * result.within, 0.05);
  const slowest = greatest(
    tried.flatMap(({conditions}) => Object.values(conditions).map((run) => run?.step_s ?? null)),
  );
  return [
    lead(result.conclusion),
    alerts(result.warnings),
    best > 0 && [
      frontierChart("Cost against step time, with the frontier of each condition", result, Infinity),
      slowest > best * near ** 3 && frontierChart("The same, near the best step", result, near),
      note("A hollow dot is a design that another beats on both cost and time."),
    ],
    section("Within the tolerance", fabricTable(result, designs)),
    section(
      "The others that were simulated",
      fabricTable(
        result,
        tried.filter(({standing}) => standing !== "within"),
      ),
    ),
    searchSection(result),
    section(
      "Scenarios",
      designs.slice(0, 5).map((design) => scenarioDetails(design.name, design)),
    ),
  ];
}
