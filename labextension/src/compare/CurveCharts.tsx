import React, { useCallback, useMemo, useState } from 'react';

import type { Api } from '../api';
import { LineChart } from '../charts/LineChart';
import { Notice, Pending } from '../parts/notices';
import { trans } from '../translation';
import type { Job } from '../types';
import { overlays } from './tables';
import { useEach } from './useEach';

/** The controller thins each curve to this, and keeps its extremes. */
const POINTS = 600;
const FIRST_CHARTS = 12;

interface ICurveChartsProps {
  api: Api;
  jobs: Job[];
  live: boolean;
  /** The metric that comes first. */
  metric?: string | null;
}

/** What these jobs have reported: a chart for each metric, with a line for each job. */
export function CurveCharts({ api, jobs, live, metric }: ICurveChartsProps): JSX.Element {
  const read = useCallback((id: number) => api.curves(id, POINTS), [api]);
  const { answer, problem } = useEach(jobs, read, live);
  const [isLog, setLog] = useState(false);
  const [showsAll, setShowsAll] = useState(false);
  const ids = jobs.map(job => job.id).join();
  const charts = useMemo(
    () =>
      overlays(answer ?? [], metric).map(chart => ({
        ...chart,
        lines: chart.lines.map(({ job, points }) => ({
          name: trans.__('Job %1', ids.split(',')[job]),
          points,
          tone: job
        }))
      })),
    [answer, metric, ids]
  );
  if (!answer) {
    return <Pending problem={problem} />;
  }
  if (!charts.length) {
    return (
      <p className="jp-deque-Hint">
        {trans.__('To chart a metric, report it: jupyter_deque.report(step=1, loss=0.31)')}
      </p>
    );
  }
  return (
    <>
      {live && problem && <Notice>{problem}</Notice>}
      <div className="jp-deque-Links">
        <label className="jp-deque-Switch">
          <input type="checkbox" checked={isLog} onChange={event => setLog(event.target.checked)} />
          {trans.__('Log scale')}
        </label>
        {!showsAll && charts.length > FIRST_CHARTS && (
          <button type="button" className="jp-deque-Link" onClick={() => setShowsAll(true)}>
            {trans.__('Show all %1 metrics', charts.length)}
          </button>
        )}
      </div>
      <div className="jp-deque-Charts" data-wide>
        {charts.slice(0, showsAll ? undefined : FIRST_CHARTS).map(({ name, xName, lines }) => (
          <LineChart
            key={`${name}\n${xName}`}
            label={name}
            xName={xName ?? trans.__('call')}
            height={jobs.length > 1 ? 260 : 170}
            {...{ lines, isLog }}
          />
        ))}
      </div>
    </>
  );
}
