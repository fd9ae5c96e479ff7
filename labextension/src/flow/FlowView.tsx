import { PathExt } from '@jupyterlab/coreutils';
import React, { useCallback, useEffect } from 'react';

import { fromRoot } from '../documents';
import { reasonOf } from '../format';
import { ActionButton } from '../parts/ActionButton';
import { useLive, useSnapshot } from '../parts/hooks';
import { ConnectionNotice, Notice, PendingTab } from '../parts/notices';
import type { ITabViewProps, IViewProps } from '../parts/props';
import { StateIcon } from '../parts/StateIcon';
import { useAnswer } from '../parts/useAnswer';
import { ShareButton } from '../share/ShareButton';
import { jobsByState } from '../sweep/states';
import { CommandIDs } from '../tokens';
import { trans } from '../translation';
import { FlowStep, mayManage } from '../types';
import { Graph } from './Graph';
import { canResume, iconState, stepsInWords, wordFor } from './words';

const MOST_EXPLAINED = 5;

export function FlowView({ model, commands, id, shown, onName }: ITabViewProps): JSX.Element {
  const { jobs, status } = useSnapshot(model);
  const live = useLive(model, shown);
  const read = useCallback(async () => {
    const flow = await model.api.flow(id);
    const failed = flow.steps.flatMap(({ job, state }) =>
      job && ['failed', 'timed_out'].includes(state) ? job : []
    );
    return {
      flow,
      failures: await Promise.all(failed.slice(0, MOST_EXPLAINED).map(job => model.api.job(job)))
    };
  }, [model, id]);
  const { answer, problem } = useAnswer(live ? read : null, jobs);
  const name = answer?.flow.name;
  useEffect(() => (name === undefined ? undefined : onName(name)), [name, onName]);

  if (!answer) {
    return <PendingTab model={model} problem={problem} />;
  }
  const { flow, failures } = answer;
  const path = fromRoot(flow.file ?? '');
  const isOwn = flow.user === status?.user;
  const manageable = mayManage(flow.user, status);
  const inLine = jobs.filter(job => job.flow === id && !job.sweep && job.state === 'pending' && job.place);
  const button = (command: string, label: string): JSX.Element => (
    <ActionButton action={() => commands.execute(command, { id })}>{label}</ActionButton>
  );
  return (
    <section className="jp-deque-Job" aria-label={trans.__('Flow f%1', id)}>
      <ConnectionNotice model={model} problem={problem} />
      <header>
        <h2 title={flow.name}>{flow.name}</h2>
        <span className="jp-deque-State" role="status">
          <StateIcon state={iconState(flow.state)} />
          {wordFor(flow.state)}
        </span>
        {isOwn && canResume(flow) && button(CommandIDs.resumeFlow, trans.__('Resume'))}
        {isOwn && flow.ended && button(CommandIDs.rerunFlowFrom, trans.__('Run from a step'))}
        {isOwn && button(CommandIDs.rerunFlow, trans.__('Rerun'))}
        {path !== (flow.file ?? '') && (
          <ActionButton action={() => commands.execute('docmanager:open', { path })}>
            {trans.__('Open %1', PathExt.basename(path))}
          </ActionButton>
        )}
        {manageable && flow.states.held && button(CommandIDs.releaseFlow, trans.__('Release'))}
        {manageable && <ShareButton id={`f${id}`} {...{ model, commands, live }} />}
        {manageable && !flow.ended && button(CommandIDs.cancelFlow, trans.__('Cancel flow'))}
        {manageable && flow.ended && button(CommandIDs.deleteFlow, trans.__('Delete'))}
      </header>
      <p>{stepsInWords(flow)}</p>
      <Graph steps={flow.steps} draw={step => <StepButton {...{ step, commands }} />} />
      {[...failures, ...inLine.slice(0, MOST_EXPLAINED)].map(
        job =>
          job.reason && <p key={job.id} className="jp-deque-Job-reason">{`${job.step}: ${reasonOf(job)}`}</p>
      )}
      {flow.warnings.map(warning => (
        <Notice key={warning}>{warning}</Notice>
      ))}
    </section>
  );
}

function StepButton({ step, commands }: Pick<IViewProps, 'commands'> & { step: FlowStep }): JSX.Element {
  const { name, job, sweep, state, reused } = step;
  const words = reused ? trans.__('Reused') : (sweep && jobsByState(step)) || wordFor(state);
  const after = [...step.after, ...step.after_any].join(', ');
  return (
    <button
      type="button"
      className="jp-deque-Step"
      data-state={state}
      disabled={state === 'deleted'}
      aria-label={`${trans.__('Step %1', name)}, ${words}`}
      title={[name, words, after && trans.__('After %1', after)].filter(Boolean).join('\n')}
      onClick={() =>
        void commands.execute(sweep ? CommandIDs.openSweep : CommandIDs.openJob, { id: sweep ?? job })
      }
    >
      <StateIcon state={iconState(state)} />
      <strong>{name}</strong>
      <small>{`${sweep ? `s${sweep}` : job} · ${words}`}</small>
    </button>
  );
}
