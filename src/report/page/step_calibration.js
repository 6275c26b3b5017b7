// sennit calibrate, on measured steps.

/**
 * @param {{measured_s: number}} run
 * @param {number} predicted
 */
const stepAndError = (run, predicted) => {
  const error = predicted / run.measured_s - 1;
  return `${show("time", predicted)} (${error < 0 ? "−" : "+"}${show("share", Math.abs(error))})`;
};

/** @param {number[]} range */
const rangeInWords = ([low, high]) => `${low.toFixed(2)} to ${high.toFixed(2)} times`;

function stepCalibrationPage(result) {
  return [
    lead(
      `Expect a step on ${result.software} to take ${rangeInWords(result.range)} its prediction.` +
        `\nBefore calibration the range was ${rangeInWords(result.range_before)}.`,
    ),
    alerts(result.warnings),
    section(
      "Measured and simulated",
      table(
        ["Run", "measured", "before", "after"],
        result.runs.map((run) => [
          run.file,
          show("time", run.measured_s),
          stepAndError(run, run.before_s),
          stepAndError(run, run.after_s),
        ]),
      ),
      note("The fit saw these runs, so other runs will be further off."),
    ),
    settingsSection(result.settings),
    note(`The undetermined figures are those of ${result.start}, the nearest stack.`),
  ];
}
