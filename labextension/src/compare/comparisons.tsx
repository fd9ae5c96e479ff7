import React from 'react';

import { MAX_LINES } from '../charts/LineChart';
import { Swatch } from '../charts/Swatch';
import type { IViewProps } from '../parts/props';
import { written } from '../run/values';
import { trans } from '../translation';
import type { Job } from '../types';
import { CurveCharts } from './CurveCharts';
import { Differences } from './Differences';
import { JobLink } from './JobLink';
import { Objective, Parallel } from './Parallel';
import { varyingParameters } from './tables';

const LEGEND_PARAMETERS = 3;

interface IComparisonProps extends IViewProps {
  /** Where there are too many, the first are shown. */
  jobs: Job[];
  objective: Objective;
  live: boolean;
  /** Goes above the parallel coordinates. */
  picker?: React.ReactNode;
}

/** The views that a sweep's tab and a comparison's tab share. */
export function comparisons(props: IComparisonProps): [string, JSX.Element][] {
  const { model, commands, jobs: all, objective, live, picker } = props;
  // By id, so that a job keeps its colour while the ranking changes.
  const jobs = all.slice(0, MAX_LINES).sort((a, b) => a.id - b.id);
  const names = varyingParameters(jobs).slice(0, LEGEND_PARAMETERS);
  const cut = all.length > jobs.length && (
    <p className="jp-deque-Hint">
      {trans.__('These are the first %1 of %2 jobs. Select others to see them.', jobs.length, all.length)}
    </p>
  );
  const settingsOf = ({ spec: { parameters } }: Job): string =>
    names.flatMap(name => (name in parameters ? `${name}=${written(parameters[name])}` : [])).join(' ');
  return [
    [
      trans.__('Curves'),
      <>
        {cut}
        <ul className="jp-deque-Legend" aria-label={trans.__('Legend')}>
          {jobs.map((job, tone) => (
            <li key={job.id}>
              <Swatch tone={tone} /> <JobLink {...{ commands, job }} /> <span>{settingsOf(job)}</span>
            </li>
          ))}
        </ul>
        <CurveCharts api={model.api} metric={objective.metric} {...{ jobs, live }} />
      </>
    ],
    [
      trans.__('Differences'),
      <>
        {cut}
        <Differences {...{ model, commands, jobs, live }} />
      </>
    ],
    [
      trans.__('Parallel coordinates'),
      <>
        {picker}
        <Parallel jobs={all} {...{ commands, objective }} />
      </>
    ]
  ];
}
