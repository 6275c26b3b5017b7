// sennit compare.

const timeIfComplete = ({result}) => (result.status === "complete" ? result.time_s : null);
const trainingOf = ({result}) => result.jobs.find(hasTrained)?.training;

const isRanked = (design) => design.ruled_out.length === 0;
const meetsSlas = ({result}) => result.jobs.every((job) => job.sla?.met !== false);

/** Runs of different numbers of tokens are ranked by the token, and their times say little. */
function holdSameTokens(designs) {
  const tokens = designs
    .map(trainingOf)
    .filter(Boolean)
    .map((training) => training.tokens_per_s * sum(training.step_times_s));
  return tokens.length === 0 || greatest(tokens) / least(tokens) < 1.001;
}

/** Only among the designs that can be ranked. */
function speedSentence(designs) {
  const ranked = designs.filter((design) => isRanked(design) && timeIfComplete(design) > 0);
  if (ranked.length === 0) return "";
  if (ranked.some((design) => trainingOf(design)?.diloco)) {
    return "Under DiLoCo, compare tokens a second. They time steps, and not convergence.";
  }
  const fastest = bestBy(ranked, (design) => -timeIfComplete(design));
  const slowest = bestBy(ranked, timeIfComplete);
  const time = show("time", timeIfComplete(fastest));
  const excess = timeIfComplete(slowest) / timeIfComplete(fastest) - 1;
  if (excess < 1e-4)
    return `${ranked.length > 1 ? "Each that is ranked" : fastest.name} takes ${time}.`;
  const longer = `${slowest.name} takes ${show("share", excess)} longer`;
  return `${fastest.name} is fastest, at ${time}; ${longer}.`;
}

function sideBySide(comparison, isImplied, reasons) {
  const {designs, differences, verdict: costs, verdicts_under_faults: underFaults} = comparison;
  const rowOfAll = (name, cell) => {
    const cells = designs.map(cell);
    return (
      cells.some((text) => text && text !== "–") && [name, ...cells.map((text) => text || "–")]
    );
  };
  // A refused design has no result.
  const row = (name, cell) =>
    rowOfAll(name, (design, index) => design.result && cell(design, index));
  const counter = (name, key) =>
    designs.some(({result}) => result?.network[key] > 0) &&
    row(name, ({result}) => showCounter(result, key));
  const costRow = ({work, usd}, terms) =>
    row(`a ${work}, with GPUs${terms}`, (_, index) => show("usd", usd[index]));
  const ofTraining = (name, unit, figureOf) =>
    row(name, (design) => trainingOf(design) && show(unit, figureOf(trainingOf(design))));
  const mostJobs = 8;
  const {jobs} = bestBy(designs, ({result}) => result?.jobs.length ?? 0).result;
  const ofJob = ({name}, index) =>
    row(name, ({result}) => {
      const job = result.jobs[index];
      if (!job) return null;
      if (job.time_s === null) return verdict(false, "unfinished");
      const time = show("time", job.time_s);
      return job.sla?.met === false ? verdict(false, `${time}, SLA missed`) : time;
    });
  const stated = differences.filter((_, index) => !isImplied[index]).slice(0, 100);
  return table(
    ["", ...designs.map(({name}) => name)],
    [
      rowOfAll("ruled out", (_, index) => reasons[index] && verdict(false, reasons[index])),
      stated.length > 0 && "Settings that differ",
      ...stated.map(({key, values}) =>
        rowOfAll(key, (_, index) => shorten(values[index] ?? "", 40)),
      ),
      "Simulated",
      row("time", ({result}) =>
        result.status === "complete" ? show("time", result.time_s) : verdict(false, result.status),
      ),
      row("longer for its fault", (design) => show("share", design.fault_slowdown)),
      ...(jobs.length > 1 ? jobs.slice(0, mostJobs).map(ofJob) : []),
      ofTraining("exposed communication", "time", (training) => training.exposed_s),
      ofTraining("tokens a second", "count", (training) => training.tokens_per_s),
      ofTraining("MFU", "share", (training) => training.mfu),
      row("DiLoCo", (design) => trainingOf(design)?.diloco && "times steps, not convergence"),
      row("limited by", (design) => LIMITS[trainingOf(design)?.limited_by]),
      row("memory a GPU", ({result}) => {
        const models = result.jobs.map((job) => job.training ?? job.inference).filter(Boolean);
        const most = greatest(models.map((model) => model.total_memory_bytes));
        return most > 0 && `~${show("bytes", most)}`;
      }),
      row("bus bandwidth", ({result}) => show("bus", result.jobs[0]?.collective?.bus_bytes_per_s)),
      row("SLAs", (design) => {
        const isMet = meetsSlas(design);
        return design.result.jobs.some((job) => job.sla) && verdict(isMet, isMet ? "met" : "MISSED");
      }),
      row("packets dropped", ({result}) => showCounter(result, "drops")),
      counter("packets trimmed", "trims"),
      counter("packets resent", "retransmits"),
      counter("PFC pauses", "pfc_pauses"),
      "Counted",
      row("switches", ({bill}) => show("count", bill.switches)),
      row("optics", ({bill}) => show("count", bill.optics)),
      "Assumed, from [prices]",
      row("network power", ({bill}) => show("watts", bill.network_watts)),
      row("network cost", ({bill}) => show("usd", bill.network_usd)),
      costs && costRow(costs, ""),
      ...underFaults.map((own) => costRow(own, ", under a fault")),
    ].filter(Boolean),
  );
}

/** Two designs need no list. */
function rankedChanges({designs, differences, verdict: costs}, isImplied) {
  if (!costs || costs.ranking.length < 3) return null;
  const changes = (index) =>
    differences
      .filter(({values}, at) => !isImplied[at] && values[index] !== values[0])
      .map(({key, values}) => `${key} = ${values[index] ?? "(none)"}`)
      .join(", ");
  return table(
    ["Design", "Changes from the first", "Time", `A ${costs.work}, with GPUs`],
    costs.ranking.map((index) => [
      designs[index].name,
      shorten(changes(index), 120) || "–",
      show("time", designs[index].result.time_s),
      show("usd", costs.usd[index]),
    ]),
    2,
  );
}

/** A chart for each design, on the same axes, so that each has its own faults and hides none. */
function throughputOfAll(designs, samples) {
  const curves = samples.map((own) =>
    binPoints(
      own,
      own.payload[0].map((_, bin) => sum(own.payload.map((bytes) => bytes[bin]))),
      {perSecond: true},
    ),
  );
  const reach = greatest(curves.flat().map(([, rate]) => rate));
  const end = greatest(samples.map((own) => own.end_s));
  const marks = samples.map(faultMarks);
  const markRows = greatest(marks.map((own) => own.length));
  const chartOf = ({name}, index) =>
    lineChart(
      `Payload: ${name}`,
      timeAxis(end),
      {title: "All GPUs", unit: "bits", reach},
      [
        {
          name,
          points: curves[index],
          colour: colourOf(index),
          backgroundColor: `${colourOf(index)}30`,
          borderWidth: 1.2,
          fill: true,
        },
      ],
      {marks: marks[index], markRows, height: 160},
    );
  return reach > 0 && pair(...designs.map(chartOf));
}

/** What a dearer network buys. Nothing, if all cost the same. */
function costAgainstTime(designs) {
  const costs = designs.map(({bill}) => bill.network_usd);
  return (
    greatest(costs) > least(costs) &&
    lineChart(
      "The network's cost against time",
      {title: "Network cost", unit: "usd"},
      {title: "Time", unit: "time"},
      designs.map((design, index) => ({
        name: design.name,
        points: [[costs[index], timeIfComplete(design)]],
        pointRadius: 5 + 1.5 * Math.min(index, 3),
        clip: 12,
      })),
    )
  );
}

function comparePage(result, {reasons, is_implied: isImplied, designs: samples}) {
  const {conclusion, verdict: costs} = result;
  const ran = (_, index) => result.designs[index].result;
  const designs = result.designs.filter(ran);
  const names = result.designs
    .map(({name}, index) => (reasons[index] ? `${name} (${reasons[index]})` : name))
    .filter(ran);
  const bars = (caption, title, unit, values) =>
    barChart(caption, {title, unit}, names, [{name: title, values}]);
  const speed = speedSentence(designs);
  const firstFaulty = samples.findIndex((own) => own.fabric && own.faults.length > 0);
  const detailed = names.filter((_, index) => samples[index].fabric);
  return [
    lead(
      costs && holdSameTokens(designs.filter(isRanked))
        ? `${speed}\n${conclusion.replaceAll("\n", " ")}`
        : `${conclusion}\n${speed}`,
      `Simulated on ${result.engine ? `the ${result.engine} engine` : "mixed engines"}: ${
        result.engine_reason
      }. Prices are assumptions, not quotes.`,
      ...(designs.some(({result: own}) => own.estimates.length > 0) ? [MARKS_NOTE] : []),
    ),
    alerts(
      result.designs.flatMap(({name, message, result: own}) =>
        (own ? [...own.waiting.slice(0, 2), ...own.warnings] : [message]).map(
          (line) => `${name}: ${line}`,
        ),
      ),
    ),
    designs.some(trainingOf)
      ? breakdownChart(
          "One step, along its critical path",
          designs.map((design, index) => [names[index], trainingOf(design)?.breakdown_s]),
        )
      : bars("Time to finish", "Time", "time", designs.map(timeIfComplete)),
    stepTimesChart(designs.map((design) => [design.name, trainingOf(design)])),
    throughputOfAll(designs, samples),
    section("Side by side", sideBySide(result, isImplied, reasons)),
    section("Ranked, at assumed prices", rankedChanges(result, isImplied)),
    section(
      "At assumed prices",
      pair(
        costAgainstTime(designs.filter(isRanked)),
        costs &&
          bars(`A ${costs.work}, with GPUs and electricity`, "Cost", "usd", costs.usd.filter(ran)),
      ),
    ),
    section(
      "Flows of the first job",
      flowTimeChart(samples.map((own, index) => [names[index], own.flow_times[0] ?? []])),
    ),
    section(
      "Inside one design",
      chooser([{name: "Design", options: detailed, first: Math.max(firstFaulty, 0)}], (index) => {
        const own = designs[index].result;
        return [
          slaTable(own),
          circuitChart(own, samples[index]),
          fabricDrawings(samples[index].fabric, own.engine),
          portCharts(own, samples[index]),
        ];
      }),
      detailed.length < names.length &&
        note(`The first ${detailed.length} designs are kept in detail.`),
    ),
    section(
      "Scenarios",
      designs.map(({name, result: own}) => scenarioDetails(name, own)),
    ),
  ];
}
