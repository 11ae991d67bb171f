import { useLayoutEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import type { Series, Volume } from "./api";
import { clock } from "./times";

const LEVELS = ["critical", "error", "warning", "info", "debug", "trace", "unknown"];
const LINES = "#3b82f6 #f59e0b #10b981 #ef4444 #8b5cf6 #06b6d4 #ec4899 #84cc16 #a16207 #64748b";
const MOST_LINES = 30;
const EXPAND_NULLS = 2;
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 2 });

export interface Surroundings {
  zone: string;
  theme: string;
  onZoom: (fromMs: number, toMs: number) => void;
}

interface Drawing {
  data: uPlot.AlignedData;
  series: uPlot.Series[];
  height: number;
  range?: [number, number];
}

const colour = (name: string) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

function tickLabels(ticks: number[], step: number, zone: string): string[] {
  return ticks.map((tick) => {
    const [date = "", time = ""] = clock(tick, zone).split(" ");
    if (step >= 86_400_000 || time === "00:00:00") return step > 2e9 ? date : date.slice(5);
    if (step < 1000) return `${time.slice(3)}.${String(tick % 1000).padStart(3, "0")}`;
    return step < 60_000 ? time : time.slice(0, 5);
  });
}

function Chart(props: Surroundings & { of: unknown; label: string; draw: () => Drawing }) {
  const host = useRef<HTMLDivElement>(null);
  const { zone, theme, of } = props;
  useLayoutEffect(() => {
    const element = host.current as HTMLDivElement;
    const { data, series, height, range } = props.draw();
    const lines = { stroke: colour("line"), width: 1 };
    const axis = { stroke: colour("faint"), grid: lines, ticks: lines, font: "11px system-ui" };
    const zoom = (chart: uPlot) => {
      const { left, width } = chart.select;
      if (width > 3) props.onZoom(chart.posToVal(left, "x"), chart.posToVal(left + width, "x"));
    };
    const options: uPlot.Options = {
      width: element.clientWidth,
      height,
      ms: 1,
      padding: [8, 20, 0, 0],
      tzDate: (ms) => new Date(clock(ms, zone).replace(" ", "T")),
      scales: {
        x: range ? { range } : {},
        y: { range: (_, low, high) => [Math.min(low, 0), Math.max(high, 0) * 1.05 || 1] },
      },
      axes: [
        { ...axis, size: 28, space: 80, values: (...a) => tickLabels(a[1], a[4], zone) },
        { ...axis, size: 52, values: (_, ticks) => ticks.map((tick) => COMPACT.format(tick)) },
      ],
      cursor: { y: false, points: { show: !range && undefined }, drag: { setScale: false } },
      series: [{ label: "", value: (_, ms) => (ms === null ? "" : clock(ms, zone)) }, ...series],
      hooks: { setSelect: [zoom] },
    };
    const chart = new uPlot(options, data, element);
    const watcher = new ResizeObserver(() => chart.setSize({ width: element.clientWidth, height }));
    watcher.observe(element);
    return () => {
      watcher.disconnect();
      chart.destroy();
    };
  }, [of, zone, theme]);
  return <div class="chart" role="img" aria-label={props.label} ref={host} />;
}

export function Histogram({ volume, ...surroundings }: Surroundings & { volume: Volume }) {
  const draw = (): Drawing => {
    const { bars, width_ms, period } = volume;
    const times = [...new Set(bars.map(([time]) => time))];
    const levels = LEVELS.filter((level) => bars.some((bar) => bar[1] === level));
    const counts = new Map(bars.map(([time, level, count]) => [`${time} ${level}`, count]));
    const at = (time: number | undefined, level: string) => counts.get(`${time} ${level}`) ?? 0;
    const size = { unit: 1 as const, values: () => times.map(() => width_ms * 0.88) };
    const paths = uPlot.paths.bars?.({ disp: { x0: { unit: 1, values: () => times }, size } });
    // The tallest is drawn first, so that the gravest level ends up in front, at the bottom.
    const layers = levels.map((level, place) => ({ level, below: levels.slice(0, place + 1) }));
    layers.reverse();
    const stacked = layers.map(({ below }) =>
      times.map((time) => below.reduce((sum, level) => sum + at(time, level), 0)),
    );
    return {
      data: [times, ...stacked],
      height: 130,
      range: [
        Math.min(period[0], times[0] ?? Infinity),
        Math.max(period[1], (times.at(-1) ?? 0) + width_ms),
      ],
      series: layers.map(({ level }) => ({
        label: level === "unknown" ? (levels.length > 1 ? "other" : "events") : level,
        fill: colour(levels.length === 1 && level === "unknown" ? "accent" : level),
        width: 0,
        points: { show: false },
        paths,
        value: (_chart, _value, _series, bar) => {
          const all = bar === null ? times : [times[bar]];
          return all.reduce<number>((sum, time) => sum + at(time, level), 0).toLocaleString("en");
        },
      })),
    };
  };
  return <Chart {...surroundings} of={volume} draw={draw} label="Events over time; drag to zoom" />;
}

/** A span without rows gives no point, and a line across it would show a slope that never was. */
function withGaps(series: Series[]): uPlot.AlignedData[] {
  const all = [...new Set(series.flatMap(({ times }) => times))].sort((a, b) => a - b);
  const steps = all.slice(1).map((time, place) => time - (all[place] ?? 0));
  const step = steps.sort((a, b) => a - b)[steps.length >> 1] ?? 0;
  return series.map(({ times, values }) => {
    const points = times.flatMap((time, place) => {
      const point = { time, value: values[place] ?? null };
      const isLast = (times[place + 1] ?? time) - time > 1.5 * step;
      return isLast ? [point, { time: time + step, value: null }] : [point];
    });
    return [points.map(({ time }) => time), points.map(({ value }) => value)];
  });
}

export function Lines({ series, ...surroundings }: Surroundings & { series: Series[] }) {
  const draw = (): Drawing => {
    const [shown, colours] = [series.slice(0, MOST_LINES), LINES.split(" ")];
    return {
      data: uPlot.join(
        withGaps(shown),
        shown.map(() => [0, EXPAND_NULLS]),
      ),
      height: 240,
      series: shown.map(({ name }, place) => ({
        label: name,
        stroke: colours[place % colours.length],
        width: 1.5,
        points: { show: true, size: 4, width: 0, fill: colours[place % colours.length] },
        value: (_, value) => (value == null ? "" : value.toLocaleString("en")),
      })),
    };
  };
  return (
    <>
      <Chart {...surroundings} of={series} draw={draw} label="The answer over time" />
      {series.length > MOST_LINES && (
        <p class="faint">
          The chart has {MOST_LINES} of {series.length} series.
        </p>
      )}
    </>
  );
}
