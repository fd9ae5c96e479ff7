import React, { useCallback, useEffect, useState } from 'react';

import { ViewerButtons } from '../frames/ViewerButtons';
import { ActionButton } from '../parts/ActionButton';
import { ConnectionNotice, Notice } from '../parts/notices';
import { usePageVisible, useSnapshot } from '../parts/hooks';
import type { ITabViewProps } from '../parts/props';
import { StateIcon } from '../parts/StateIcon';
import { useAnswer } from '../parts/useAnswer';
import { CommandIDs } from '../tokens';
import { trans } from '../translation';
import { IRanking, isManageable, Sweep } from '../types';
import { stateOf, tally } from './states';
import { metricsOf, SweepTable } from './SweepTable';

export function SweepView({ model, commands, id, shown, onName }: ITabViewProps): JSX.Element {
  const { connection, jobs } = useSnapshot(model);
  const live = usePageVisible() && shown && connection === 'connected';
  const [ranking, setRanking] = useState<IRanking>({});
  const [selected, setSelected] = useState<number[]>([]);
  const read = useCallback(() => model.api.sweep(id, ranking), [model, id, ranking]);
  const { answer: sweep, problem } = useAnswer(live ? read : null, jobs);
  const name = sweep?.name;
  useEffect(() => (name === undefined ? undefined : onName(name)), [name, onName]);

  const notice = live && problem ? <Notice>{problem}</Notice> : <ConnectionNotice model={model} />;
  if (!sweep) {
    return notice;
  }
  return (
    <section className="jp-deque-Job" aria-label={trans.__('Sweep s%1', id)}>
      {notice}
      <header>
        <h2 title={sweep.name}>{sweep.name}</h2>
        <span className="jp-deque-State" role="status">
          <StateIcon state={stateOf(sweep)} />
          {tally(sweep)}
        </span>
        <ViewerButtons
          {...{ model, commands }}
          jobs={sweep.jobs}
          ids={selected.length ? selected.join() : `s${id}`}
        />
        {!sweep.ended && sweep.jobs.some(isManageable) && (
          <ActionButton action={() => commands.execute(CommandIDs.cancelSweep, { id })}>
            {trans.__('Cancel sweep')}
          </ActionButton>
        )}
      </header>
      <RankingPicker sweep={sweep} ranking={ranking} onChange={setRanking} />
      <SweepTable sweep={sweep} commands={commands} selected={selected} onSelect={setSelected} />
    </section>
  );
}

interface IRankingPickerProps {
  sweep: Sweep;
  ranking: IRanking;
  onChange: (ranking: IRanking) => void;
}

function RankingPicker({ sweep, ranking, onChange }: IRankingPickerProps): JSX.Element {
  const metrics = metricsOf(sweep);
  if (!metrics.length) {
    return (
      <p className="jp-deque-Hint">
        {sweep.jobs.some(isManageable)
          ? trans.__('To be ranked, a job reports a metric: jupyter_deque.report(loss=0.31)')
          : trans.__('Only %1 and admins can see the parameters and metrics of this sweep.', sweep.user)}
      </p>
    );
  }
  return (
    <div className="jp-deque-Ranking">
      {trans.__('Rank by')}
      <select
        aria-label={trans.__('Metric')}
        value={ranking.by ?? sweep.metric ?? ''}
        onChange={event => onChange({ by: event.target.value })}
      >
        {!sweep.metric && <option value="" />}
        {metrics.map(name => (
          <option key={name} value={name}>
            {name}
          </option>
        ))}
      </select>
      <select
        aria-label={trans.__('Goal')}
        value={ranking.goal ?? sweep.goal}
        onChange={event => onChange({ ...ranking, goal: event.target.value as Sweep['goal'] })}
      >
        <option value="min">{trans.__('Lowest first')}</option>
        <option value="max">{trans.__('Highest first')}</option>
      </select>
    </div>
  );
}
