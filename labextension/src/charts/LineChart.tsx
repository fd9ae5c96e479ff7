import React, { useCallback } from 'react';

import { briefMoment, metricValue } from '../format';
import { trans } from '../translation';
import { Plot } from './Plot';
import { axisStyle, GRID, ITheme, labelStyle, TONES, tooltipStyle } from './theme';

export interface ILine {
  name: string;
  /** A null is a gap, and not a zero. */
  points: [number, number | null][];
  /** Picks its colour, and past the last colour a dash. */
  tone?: number;
}

type IExtent = Record<'min' | 'max', number>;

interface ILineChartProps {
  label: string;
  lines: ILine[];
  /** What x counts. Unset: it is a time, in milliseconds. */
  xName?: string;
  write?: (value: number) => string;
  /** What the scale covers besides the values. */
  range?: number[];
  isLog?: boolean;
  height?: number;
}

/** Fewer points than this are marked, since one alone makes no line. */
const MARKED_POINTS = 3;
/** The time that is shown before a sample that has no other. */
const LONE_SAMPLE_MS = 10_000;
export const MAX_LINES = 2 * TONES.length;

const brief = (value: number): string =>
  Math.abs(value) >= 1e7 || (value && Math.abs(value) < 1e-3)
    ? Number(value.toPrecision(4)).toExponential()
    : metricValue(value, 4);

const valuesOf = (lines: ILine[]): number[] =>
  lines.flatMap(line => line.points.flatMap(([, value]) => value ?? []));

export function LineChart(props: ILineChartProps): JSX.Element {
  const { label, lines, xName, write = brief, range, isLog = false, height = 130 } = props;
  const [low, high] = range ?? [];
  const option = useCallback(
    (theme: ITheme) => ({
      grid: GRID,
      tooltip: {
        ...tooltipStyle(theme),
        trigger: 'axis' as const,
        valueFormatter: (value: unknown) => (typeof value === 'number' ? write(value) : '')
      },
      xAxis: {
        ...axisStyle(theme),
        ...(xName ? { type: 'value' as const, minInterval: 1 } : { type: 'time' as const }),
        min: ({ min, max }: IExtent) => (min < max ? min : min - (xName ? 1 : LONE_SAMPLE_MS)),
        max: 'dataMax',
        splitNumber: 3,
        splitLine: { show: false },
        axisLabel: labelStyle(theme),
        axisPointer: {
          label: {
            formatter: ({ value }: { value: unknown }) =>
              xName ? `${xName} ${metricValue(Number(value))}` : briefMoment(Number(value))
          }
        }
      },
      yAxis: {
        ...axisStyle(theme),
        type: isLog ? ('log' as const) : ('value' as const),
        scale: low === undefined,
        max: high ? ({ max }: IExtent) => Math.max(max, high) : undefined,
        splitNumber: height > 150 ? 4 : 2,
        axisLabel: { ...labelStyle(theme), formatter: write }
      },
      series: lines.map(({ name, points, tone = 0 }) => ({
        type: 'line' as const,
        name,
        data: isLog ? points.map(([x, y]) => [x, y && y > 0 ? y : null]) : points,
        color: theme.tones[tone % TONES.length],
        lineStyle: { width: 1.5, type: tone < TONES.length ? ('solid' as const) : ('dashed' as const) },
        areaStyle: low === 0 ? { opacity: 0.15 } : undefined,
        symbol: 'circle',
        showSymbol: points.length < MARKED_POINTS,
        emphasis: { disabled: true }
      }))
    }),
    [lines, xName, write, low, high, isLog, height]
  );
  const values = valuesOf(lines);
  const latest = lines.length === 1 ? lines[0]!.points.at(-1)?.[1] : null;
  return (
    <figure className="jp-deque-Chart">
      <figcaption>
        <span className="jp-deque-name" title={label}>
          {label} {xName && <small>{trans.__('by %1', xName)}</small>}
        </span>{' '}
        <strong>{typeof latest === 'number' && write(latest)}</strong>
      </figcaption>
      {values.length ? (
        <Plot
          label={trans.__(
            '%1: at most %2, at least %3',
            label,
            write(Math.max(...values)),
            write(Math.min(...values))
          )}
          {...{ height, option }}
        />
      ) : (
        <p style={{ height }}>{trans.__('No figures')}</p>
      )}
    </figure>
  );
}
