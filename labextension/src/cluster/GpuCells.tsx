import React from 'react';

import { briefMoment, size } from '../format';
import { wayBack } from '../interactive/loans';
import type { IViewProps } from '../parts/props';
import { CommandIDs } from '../tokens';
import { trans } from '../translation';
import type { Gpu } from '../types';
import { gpuWords } from './words';

type Props = Pick<IViewProps, 'commands'>;

export function GpuCells({ gpus, commands }: Props & { gpus: readonly Gpu[] }): JSX.Element {
  const words = gpuWords();
  return (
    <ul className="jp-deque-Gpus">
      {gpus.map(gpu => (
        <li key={gpu.id}>
          <GpuCell gpu={gpu} word={words[gpu.state]} commands={commands} />
        </li>
      ))}
    </ul>
  );
}

function GpuCell({ gpu, word, commands }: Props & { gpu: Gpu; word: string }): JSX.Element {
  const { state, user, job, lenders, utilization_percent: percent } = gpu;
  const [owner] = lenders;
  const until = state === 'lent' ? owner?.until : gpu.until;
  const opens = job ?? owner?.job;
  const when =
    until &&
    (state === 'reserved'
      ? trans.__('from %1', briefMoment(until))
      : trans.__('until %1', briefMoment(until)));
  const intruders = job
    ? [...new Set(gpu.outside_processes.map(process => process.user ?? '?'))].join(', ')
    : '';
  const description = [
    trans.__('GPU %1', gpu.index),
    word,
    user,
    job && trans.__('job %1', job),
    when,
    ...lenders.flatMap(({ user, job, way_back_s }) =>
      way_back_s === null
        ? trans.__('shared with %1 (job %2)', user, job)
        : [trans.__('lent by %1 (job %2)', user, job), wayBack(way_back_s)]
    ),
    intruders && trans.__('also used outside by %1', intruders),
    gpu.model,
    gpu.memory_bytes && size(gpu.memory_bytes),
    percent !== null && trans.__('%1% busy', percent)
  ]
    .filter(Boolean)
    .join(', ');
  const common = {
    className: 'jp-deque-Gpu',
    'data-state': state,
    title: description,
    'aria-label': description
  };
  const content = (
    <>
      <span>
        {/* A MIG slice has a UUID for an index. */}
        {word} <small>#{gpu.index.slice(0, 8)}</small>
      </span>
      {state !== 'lent' && (
        <strong>{intruders ? trans.__('%1, and %2 outside', user, intruders) : user}</strong>
      )}
      <small>{when}</small>
      {owner && <Loan lender={owner} />}
      {Boolean(percent) && <i style={{ width: `${percent}%` }} />}
    </>
  );
  return opens ? (
    <button
      {...common}
      type="button"
      onClick={() => void commands.execute(CommandIDs.openJob, { id: opens })}
    >
      {content}
    </button>
  ) : (
    <div {...common} role="img">
      {content}
    </div>
  );
}

function Loan({ lender: { user, way_back_s } }: { lender: Gpu['lenders'][number] }): JSX.Element {
  if (way_back_s === null) {
    return <small>{trans.__('shared with %1', user)}</small>;
  }
  return (
    <>
      <small>{trans.__('lent by %1', user)}</small>
      <small>{wayBack(way_back_s)}</small>
    </>
  );
}
