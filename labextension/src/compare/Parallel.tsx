import type { EChartsOption } from 'echarts';
import React, { useCallback, useMemo } from 'react';

import { Plot } from '../charts/Plot';
import { ITheme, labelStyle, tooltipStyle } from '../charts/theme';
import { metricValue } from '../format';
import type { IViewProps } from '../parts/props';
import { CommandIDs } from '../tokens';
import { trans } from '../translation';
import type { Job, Sweep } from '../types';
import { axisOf, IAxis, varyingParameters } from './tables';

const MAX_JOBS = 500;
const MAX_AXES = 16;

export type Objective = Pick<Sweep, 'metric' | 'goal' | 'by_best'>;

interface IDrawing {
  ids: number[];
  /** The metric's is the last. */
  axes: IAxis[];
  goal: Objective['goal'];
}

const figure = (value: number | string): string =>
  typeof value === 'number' ? metricValue(value, 3) : value;

function optionOf({ ids, axes, goal }: IDrawing, theme: ITheme): EChartsOption {
  const scores = axes.at(-1)!.values as number[];
  const order = [...scores].sort((a, b) => (goal === 'min' ? a - b : b - a));
  return {
    parallel: { top: 36, right: 80, bottom: 16, left: 48 },
    parallelAxis: axes.map(({ name, type, values }, dim) => ({
      dim,
      z: 3, // above the lines
      id: `${dim} ${type} ${name}`,
      name,
      type: type as 'value',
      scale: true,
      data: type === 'category' ? [...new Set(values)].sort() : undefined,
      minInterval: values.every(Number.isInteger) ? 1 : undefined,
      nameTextStyle: { color: theme.text },
      nameTruncate: { maxWidth: 140 },
      axisLine: { lineStyle: { color: theme.faintText } },
      axisLabel: {
        ...labelStyle(theme),
        formatter: figure,
        textBorderColor: theme.background,
        textBorderWidth: 3
      }
    })),
    // By rank, since one trial that diverged would give all the others one colour.
    visualMap: {
      show: false,
      dimension: axes.length,
      min: 0,
      max: Math.max(ids.length - 1, 1),
      inRange: { color: [theme.tones[1]!, theme.tones[0]!] }
    },
    tooltip: {
      ...tooltipStyle(theme),
      formatter: hovered => {
        const { dataIndex } = hovered as { dataIndex: number };
        const lines = axes.map(({ name, values }) => `${name}: ${figure(values[dataIndex]!)}`);
        const node = document.createElement('div');
        node.innerText = [trans.__('Job %1', ids[dataIndex]), ...lines].join('\n');
        return node;
      }
    },
    series: {
      type: 'parallel',
      id: 'jobs',
      progressive: 0,
      lineStyle: { width: 1.5, opacity: 0.7 },
      inactiveOpacity: 0.08,
      emphasis: { lineStyle: { width: 3, opacity: 1 } },
      data: scores.map((score, at) => [...axes.map(axis => axis.values[at]!), order.indexOf(score)])
    }
  };
}

/** A line for each job, through its parameters to its result. */
export function Parallel(
  props: Pick<IViewProps, 'commands'> & { jobs: Job[]; objective: Objective }
): JSX.Element {
  const { commands, jobs, objective } = props;
  const { metric, goal, by_best } = objective;
  const scoreOf = (job: Job): number | null | undefined =>
    by_best ? job.score?.best : job.metrics[metric ?? ''];
  const scored = jobs.filter(job => typeof scoreOf(job) === 'number');
  const shown = scored.slice(0, MAX_JOBS);
  const names = varyingParameters(shown).slice(0, MAX_AXES);
  const result = by_best ? trans.__('best %1', metric) : (metric ?? '');
  const axes = names.map(name =>
    axisOf(
      name,
      shown.map(job => job.spec.parameters[name])
    )
  );
  // As text, so that it is drawn anew only when something has changed.
  const text = JSON.stringify({
    ids: shown.map(job => job.id),
    axes: [...axes, axisOf(result, shown.map(scoreOf))],
    goal
  });
  const drawing = useMemo(() => JSON.parse(text) as IDrawing, [text]);
  const option = useCallback((theme: ITheme) => optionOf(drawing, theme), [drawing]);
  const open = useCallback(
    (index: number) => void commands.execute(CommandIDs.openJob, { id: drawing.ids[index] }),
    [commands, drawing]
  );
  if (!names.length) {
    return (
      <p className="jp-deque-Hint">
        {trans.__('This needs jobs that differ in a parameter, and have reported the metric.')}
      </p>
    );
  }
  return (
    <>
      <Plot
        label={trans.__('%1 jobs by %2', shown.length, [...names, result].join(', '))}
        height={360}
        option={option}
        onClick={open}
      />
      <p className="jp-deque-Hint">
        {trans.__(
          'The best are orange. Drag along an axis to pick a range, or click a line to open its job.'
        )}{' '}
        {shown.length < jobs.length && trans.__('%1 of %2 jobs are shown.', shown.length, jobs.length)}
      </p>
    </>
  );
}
