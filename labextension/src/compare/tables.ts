/** What several jobs' answers come to, side by side. */
import { written } from '../run/values';
import type { Curves, Diff, Job } from '../types';

export const keysOf = (maps: object[]): string[] => [...new Set(maps.flatMap(Object.keys))];

const textOf = (value: unknown): string => (value === undefined ? '' : written(value));

export const varyingParameters = (jobs: Job[]): string[] =>
  keysOf(jobs.map(job => job.spec.parameters)).filter(
    name => new Set(jobs.map(job => textOf(job.spec.parameters[name]))).size > 1
  );

export interface IRow {
  section: string;
  name: string;
  /** For each job. Null where it has none. */
  values: unknown[];
}

/** Each diff is of the first job and one of the others. What a diff leaves out is as the first job has it. */
export function differingRows(diffs: Diff[]): IRow[] {
  const sections = new Map<string, Map<string, IRow>>();
  diffs.forEach(({ differences }, index) => {
    for (const { section, name, first, second } of differences) {
      const rows = sections.get(section) ?? new Map<string, IRow>();
      const row = rows.get(name) ?? { section, name, values: [first, ...diffs.map(() => first)] };
      row.values[index + 1] = second;
      sections.set(section, rows.set(name, row));
    }
  });
  return [...sections.values()].flatMap(rows => [...rows.values()]);
}

export interface IOverlay {
  name: string;
  xName: string | null;
  /** `job` is its place in the list. */
  lines: { job: number; points: [number, number][] }[];
}

/** A chart for each metric, with `first` first. Jobs that count their steps differently are not laid over each other. */
export function overlays(answers: Curves[], first?: string | null): IOverlay[] {
  const charts = new Map<string, IOverlay>();
  answers.forEach(({ curves }, job) => {
    for (const { name, x_name: xName, x, y } of curves) {
      const key = JSON.stringify([name, xName]);
      const chart = charts.get(key) ?? { name, xName, lines: [] };
      chart.lines.push({ job, points: x.map((step, at) => [step, y[at]!]) });
      charts.set(key, chart);
    }
  });
  return [...charts.values()].sort((a, b) => Number(b.name === first) - Number(a.name === first));
}

export interface IAxis {
  name: string;
  type: 'value' | 'log' | 'category';
  values: (number | string)[];
}

/** Numbers that span this ratio get a logarithmic axis, as a learning rate needs. */
const LOG_RATIO = 50;

export function axisOf(name: string, values: unknown[]): IAxis {
  // A command's parameter is kept as it was typed, such as 1e-3.
  const numbers = values.map(value =>
    typeof value === 'number' || (typeof value === 'string' && value.trim()) ? Number(value) : NaN
  );
  if (!numbers.every(Number.isFinite)) {
    return { name, type: 'category', values: values.map(value => textOf(value) || '–') };
  }
  const [low, high] = [Math.min(...numbers), Math.max(...numbers)];
  return { name, type: low > 0 && high / low >= LOG_RATIO ? 'log' : 'value', values: numbers };
}
