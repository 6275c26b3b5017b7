// sennit plan optical, plan dci and calibrate.

function opticalPage(result) {
  const unit = result.time_unit === "s" ? "time" : "count";
  const slots = result.schedule.flatMap((own, row) => {
    let end = 0;
    return own.map(({duration, circuits}) => {
      const start = end;
      end += result.reconfiguration + duration;
      return {row, start, ready: start + result.reconfiguration, end, text: circuits.trim()};
    });
  });
  const gap = result.lower_bound > 0 ? result.makespan / result.lower_bound - 1 : 0;
  return [
    lead(
      `The schedule takes ${show(unit, result.makespan)}, ${
        gap < 1e-9 ? "which is the lower bound" : `${show("share", gap)} above the lower bound`
      }.`,
      `Planned by the algorithm "${result.algorithm}".`,
    ),
    tiles(
      ["ports", show("count", result.ports)],
      ["switches", show("count", result.switches)],
      ["reconfiguration", show(unit, result.reconfiguration)],
      ["lower bound", show(unit, result.lower_bound)],
    ),
    gantt(
      "Circuit schedule",
      {title: unit === "time" ? "Time" : "Time (the matrix's unit)", unit},
      slots,
      result.lower_bound,
    ),
    section(
      "Slots",
      table(
        ["Switch", "circuits, as input>output", "ready at", "lasts"],
        slots.map(({row, ready, end, text}) => [
          row,
          text,
          show(unit, ready),
          show(unit, end - ready),
        ]),
        2,
      ),
    ),
  ];
}

function efficiencyChart({trials, target_efficiency: target}) {
  const points = trials
    .map(({ports, efficiency}) => [ports, efficiency])
    .sort((a, b) => a[0] - b[0]);
  const ports = points.map(([count]) => count);
  return lineChart(
    "Efficiency against one site, for each number of ports tried",
    {title: "Long-haul ports between two sites", unit: "count", isLog: spansMuch(ports)},
    {title: "Efficiency", unit: "share", isTight: true},
    [
      {name: "simulated", points, pointRadius: 4},
      {
        name: "target",
        points: ports.map((count) => [count, target]),
        borderDash: [5, 4],
        pointRadius: 0,
      },
    ],
  );
}

function taperChart({assumptions: given, oversubscription}) {
  const fullPorts = (given.gpus_per_site * given.nic_bytes_per_s) / given.port_bytes_per_s;
  const ratios = [1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8].map((times) => times * oversubscription);
  return lineChart(
    "Ports a site, at other oversubscriptions",
    {title: "Oversubscription (to 1)", unit: "count", isLog: true},
    {title: "Ports", unit: "count"},
    [
      {
        name: "ports",
        points: ratios.map((ratio) => [ratio, Math.ceil(fullPorts / ratio - 1e-9)]),
        pointRadius: 3,
      },
    ],
    {marks: [{from: oversubscription, text: "this plan", colour: "#1a7340"}]},
  );
}

function dciPage(result) {
  const hasPlan = result.ports_per_site !== null;
  const target = show("share", result.target_efficiency);
  const purpose = result.trials
    ? `to keep ${target} of one site's speed`
    : `at ${digits(result.oversubscription ?? 0, 3)} to 1`;
  return [
    lead(
      hasPlan
        ? `Each site needs ${counted(result.ports_per_site, "port")} of ${show(
            "bits",
            result.assumptions.port_bytes_per_s,
          )} ${purpose}.`
        : `No number of ports that was tried keeps ${target} of one site's speed.`,
      result.trials
        ? `Simulated on the ${result.engine} engine.`
        : "By arithmetic; nothing is simulated.",
    ),
    alerts(result.warnings ?? []),
    hasPlan &&
      tiles(
        ["round trip", show("time", result.round_trip_s)],
        ["in flight, a port", show("bytes", result.bytes_in_flight_per_port)],
        ["buffer, a port", show("bytes", result.buffer_bytes_per_port)],
        [`${result.optic} optics a site`, show("count", result.optics_per_site)],
        ["their power", show("watts", result.optics_watts_per_site)],
        ["fibre pairs", show("count", result.fibre_pairs)],
      ),
    result.trials ? efficiencyChart(result) : taperChart(result),
    hasPlan &&
      section(
        "Assumptions",
        table(
          ["Name", "value"],
          Object.entries(result.assumptions)
            .filter(([, value]) => value !== null)
            .map(([name, value]) => [
              titleOfFigure(name),
              typeof value === "number" ? show(unitOfFigure(name), value) : String(value),
            ]),
        ),
      ),
    result.scenario && scenarioSection(result),
  ];
}

function fitChart({op, gpus, hosts, rows}) {
  const sized = rows.filter((row) => row.bytes > 0);
  const measured = (name, heldOut, style) => ({
    name,
    colour: COLOURS[1],
    showLine: false,
    pointRadius: 4,
    ...style,
    points: sized
      .filter((row) => row.held_out === heldOut)
      .map((row) => [row.bytes, row.measured_s]),
  });
  // Logarithmic axes hide an error of a tenth, so the caption gives it.
  const error = meanOf(rows.map((row) => Math.abs(row.predicted_s / row.measured_s - 1)));
  const test = `${op} on ${counted(gpus, "GPU")} of ${counted(hosts, "host")}`;
  return lineChart(
    `${test}: off by ${show("share", error, 2)}`,
    {title: "Size", unit: "bytes", isLog: true},
    {title: "Time", unit: "time", isLog: true},
    [
      measured("measured, and fitted", false),
      measured("measured, and held out", true, {backgroundColor: "#fff"}),
      {
        name: "simulated",
        colour: COLOURS[0],
        points: sized.map((row) => [row.bytes, row.predicted_s]),
      },
    ],
    {height: 320},
  );
}

function settingsSection(settings) {
  return section(
    "Settings",
    table(
      ["Setting", "value", "basis", ""],
      settings.map(({key, value, basis, note: why}) => [key, String(value ?? "–"), basis, why]),
      4,
    ),
  );
}

function calibratePage(result) {
  const mostTests = 48;
  const fitted = show("share", result.fitted_error, 2);
  return [
    lead(
      result.held_out_error === null
        ? `The calibrated simulator is off by ${fitted} on the sizes that it was fitted to.`
        : `The calibrated simulator is off by ${show(
            "share",
            result.held_out_error,
            2,
          )} on sizes that the fit never saw.\nOn those that it was fitted to, the mean error is ${
            fitted
          }.`,
    ),
    alerts(result.warnings),
    settingsSection(result.settings),
    section(
      "Measured and simulated",
      pair(
        ...result.tests
          .slice(0, mostTests)
          .map((test) => html("div", {}, fitChart(test), note(`From ${test.file}:${test.line}`))),
      ),
      result.tests.length > mostTests &&
        note(`The first ${mostTests} of ${result.tests.length} tests.`),
    ),
  ];
}
