import React, { useCallback } from 'react';

import { metricValue } from '../format';
import { Pending } from '../parts/notices';
import type { IViewProps } from '../parts/props';
import { useFirst } from '../parts/useFirst';
import { written } from '../run/values';
import { trans } from '../translation';
import { isActive, Job } from '../types';
import { JobLink } from './JobLink';
import { differingRows, IRow, keysOf } from './tables';
import { useEach } from './useEach';

const DIGEST = /\b([0-9a-f]{12})[0-9a-f]{28,52}\b/;

/** A column for each job, and a row for each metric and for each thing that they don't have in common. */
export function Differences(props: IViewProps & { jobs: Job[]; live: boolean }): JSX.Element {
  const { model, commands, jobs, live } = props;
  const [first, ...others] = jobs as [Job, ...Job[]];
  const withCode = others.length === 1;
  const read = useCallback(
    (id: number) => model.api.diff(first.id, id, withCode),
    [model, first.id, withCode]
  );
  const { answer: diffs, problem } = useEach(others, read, live, !isActive(first));
  const metrics = keysOf(jobs.map(job => job.metrics)).map((name): IRow => ({
    section: 'metrics',
    name,
    values: jobs.map(job => metricValue(job.metrics[name]))
  }));
  const differing = differingRows(diffs ?? []);
  const [rows, more] = useFirst([...differing, ...metrics]);
  if (!others.length) {
    return <p className="jp-deque-Hint">{trans.__('Select two jobs or more.')}</p>;
  }
  if (diffs?.[0]?.first !== first.id) {
    return <Pending problem={problem} />;
  }
  return (
    <>
      {[...new Set(diffs.flatMap(diff => diff.notes))].slice(0, 3).map(note => (
        <p key={note} className="jp-deque-Hint">
          {note}
        </p>
      ))}
      {!differing.length && <p className="jp-deque-Hint">{trans.__('Their records don’t differ.')}</p>}
      <div className="jp-deque-Scroller">
        <table className="jp-deque-Table jp-deque-Differences" aria-label={trans.__('What differs')}>
          <thead>
            <tr>
              <td colSpan={2} />
              {jobs.map(job => (
                <th key={job.id} scope="col">
                  <JobLink {...{ commands, job }} />
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {rows.map(({ section, name, values }, at) => (
              <tr key={`${section} ${name}`}>
                <td className="jp-deque-section">{section !== rows[at - 1]?.section && section}</td>
                <th scope="row">{name}</th>
                {values
                  .map(value => (value === null ? '–' : written(value)))
                  .map((text, job) => (
                    <td key={job} title={text}>
                      {text.replace(DIGEST, '$1')}
                    </td>
                  ))}
              </tr>
            ))}
          </tbody>
        </table>
        {more}
      </div>
      {diffs[0].patch && (
        <pre
          className="jp-deque-Patch"
          tabIndex={0}
          role="group"
          aria-label={trans.__('Changes to the code')}
        >
          {diffs[0].patch}
        </pre>
      )}
    </>
  );
}
