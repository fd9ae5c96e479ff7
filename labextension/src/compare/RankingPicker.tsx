import React from 'react';

import { trans } from '../translation';
import type { IRanking, Job } from '../types';
import type { Objective } from './Parallel';
import { keysOf } from './tables';

/** By name, so that they stay put when the ranking changes. */
export const metricsOf = (jobs: Job[]): string[] => keysOf(jobs.map(job => job.metrics)).sort();

interface IRankingPickerProps {
  metrics: string[];
  /** What holds where `ranking` says nothing. */
  objective: Objective;
  ranking: IRanking;
  onChange: (ranking: IRanking) => void;
}

export function RankingPicker({ metrics, objective, ranking, onChange }: IRankingPickerProps): JSX.Element {
  return (
    <div className="jp-deque-Ranking">
      {trans.__('Rank by')}
      <select
        aria-label={trans.__('Metric')}
        value={ranking.by ?? objective.metric ?? ''}
        onChange={event => onChange({ by: event.target.value })}
      >
        {!objective.metric && <option value="" />}
        {metrics.map(name => (
          <option key={name} value={name}>
            {name}
          </option>
        ))}
      </select>
      <select
        aria-label={trans.__('Goal')}
        value={ranking.goal ?? objective.goal}
        onChange={event => onChange({ ...ranking, goal: event.target.value as Objective['goal'] })}
      >
        <option value="min">{trans.__('Lowest first')}</option>
        <option value="max">{trans.__('Highest first')}</option>
      </select>
    </div>
  );
}
