import React, { useCallback, useState } from 'react';

import { Api, isNotFound } from '../api';
import { ViewerButtons } from '../frames/ViewerButtons';
import { useLive, useSnapshot } from '../parts/hooks';
import { ConnectionNotice, Notice, PendingTab } from '../parts/notices';
import type { IViewProps } from '../parts/props';
import { useAnswer } from '../parts/useAnswer';
import { Views } from '../parts/Views';
import { trans } from '../translation';
import { IRanking, isReadable, Job } from '../types';
import { comparisons } from './comparisons';
import { metricsOf, RankingPicker } from './RankingPicker';

const COUNTER = /^(step|epoch)$/;

/** A sweep's come best first. What has been deleted has none. */
async function jobsOf(api: Api, word: string): Promise<Job[]> {
  try {
    return word.startsWith('s')
      ? (await api.sweep(Number(word.slice(1)))).jobs
      : [await api.job(Number(word))];
  } catch (error) {
    if (isNotFound(error)) {
      return [];
    }
    throw error;
  }
}

/** One of each in turn, so that a large sweep doesn't crowd out what it is compared with. */
const inTurns = (groups: Job[][]): Job[] =>
  groups
    .flatMap(jobs => jobs.map((job, turn) => ({ job, turn })))
    .sort((a, b) => a.turn - b.turn)
    .map(({ job }) => job);

/** `ids` are those of jobs and sweeps, such as `7,s12`. */
export function CompareView(props: IViewProps & { ids: string; shown: boolean }): JSX.Element {
  const { model, commands, ids, shown } = props;
  const { jobs: listed } = useSnapshot(model);
  const live = useLive(model, shown);
  const [ranking, setRanking] = useState<IRanking>({});
  const read = useCallback(
    () => Promise.all(ids.split(',').map(word => jobsOf(model.api, word))),
    [model, ids]
  );
  const { answer: groups, problem } = useAnswer(live ? read : null, listed);
  if (!groups) {
    return <PendingTab model={model} problem={problem} />;
  }
  const jobs = [...new Map(inTurns(groups).map(job => [job.id, job])).values()].filter(isReadable);
  const missing = ids.split(',').filter((_, at) => !groups[at]?.some(isReadable));
  const metrics = metricsOf(jobs);
  const own = jobs.find(job => job.spec.metric)?.spec;
  const metric = ranking.by ?? own?.metric ?? metrics.find(name => !COUNTER.test(name)) ?? null;
  const objective = { metric, goal: ranking.goal ?? own?.goal ?? 'min', by_best: false };
  const picker = <RankingPicker {...{ metrics, objective, ranking }} onChange={setRanking} />;
  return (
    <section className="jp-deque-Job" aria-label={trans.__('Comparison')}>
      <ConnectionNotice model={model} problem={problem} />
      <header>
        <h2>{trans.__('Comparison')}</h2>
        <span className="jp-deque-State">{trans._n('%1 job', '%1 jobs', jobs.length, jobs.length)}</span>
        <ViewerButtons {...{ model, commands, jobs, ids }} />
      </header>
      {missing.length > 0 && (
        <Notice>{trans.__('Deleted, or not shared with you: %1', missing.join(', '))}</Notice>
      )}
      {jobs.length > 0 && (
        <Views
          label={trans.__('Comparisons')}
          views={comparisons({ model, commands, jobs, objective, live, picker })}
        />
      )}
    </section>
  );
}
