import React, { useCallback } from 'react';

import { TimeChart } from '../charts/TimeChart';
import { moment } from '../format';
import { Action, Actions } from '../manage/Actions';
import { useNow, useSnapshot } from '../parts/hooks';
import { LogSearchLink } from '../parts/LogSearchLink';
import { Notice, Pending } from '../parts/notices';
import type { IPageProps } from '../parts/props';
import { Table } from '../parts/Table';
import { useAnswer } from '../parts/useAnswer';
import { CommandIDs } from '../tokens';
import { trans } from '../translation';
import type { Examined, ICatalog, Node, Pool } from '../types';
import { Status } from './Status';

/** No event tells of a new sample. */
const READ_EVERY_MS = 10_000;

type Check = Examined['checks'][number];

export const historyOf = ({ added_by, added_at, checked_at }: Node | Pool): [string, string | null][] => [
  [trans.__('Added by'), added_by],
  [trans.__('Added'), added_at && moment(added_at)],
  [trans.__('Last check'), checked_at ? moment(checked_at) : trans.__('None yet')]
];

interface IEntryPageProps<K extends 'nodes' | 'pools'> extends IPageProps {
  kind: K;
  actionsOf: (entry: ICatalog[K]) => Action[];
  /** Draws what comes between its heading and its health. */
  children: (entry: ICatalog[K]) => React.ReactNode;
}

/** The page of a node or a pool. */
export function EntryPage<K extends 'nodes' | 'pools'>(props: IEntryPageProps<K>): JSX.Element {
  const { model, commands, name, live, kind } = props;
  const { status } = useSnapshot(model);
  const ask = useCallback(() => model.api.show(kind, name), [model, kind, name]);
  const { answer: entry, problem } = useAnswer(live ? ask : null, status);
  // Once it has been removed, only the problem is shown.
  if (!entry || (problem && live)) {
    return <Pending problem={problem} />;
  }
  const check: Action = [
    kind === 'nodes' ? CommandIDs.checkNode : CommandIDs.checkPool,
    trans.__('Check now')
  ];
  return (
    <>
      <header>
        <h2>{name}</h2>
        <span className="jp-deque-State" role="status">
          <Status status={entry.status} />
        </span>
        <LogSearchLink url={'logs_url' in entry ? entry.logs_url : null} />
        {(status?.admin || (kind === 'pools' && entry.owner === status?.user)) && (
          <Actions commands={commands} name={name} actions={[check, ...props.actionsOf(entry)]} />
        )}
      </header>
      {entry.trouble && <Notice>{entry.trouble}</Notice>}
      {props.children(entry)}
      <Health {...props} of={entry} />
    </>
  );
}

/** Its recent use and its log of checks. */
function Health({
  model,
  name,
  live,
  kind,
  of
}: IPageProps & { kind: 'nodes' | 'pools'; of: Node | Pool }): JSX.Element {
  const ask = useCallback(() => model.api.health(kind, name), [model, kind, name]);
  const { answer, problem } = useAnswer(live ? ask : null, `${useNow(live, READ_EVERY_MS)} ${of.checked_at}`);
  if (!answer) {
    return <Pending problem={problem} />;
  }
  return (
    <>
      <h3>{trans.__('Recent use')}</h3>
      <div className="jp-deque-Charts">
        <TimeChart label={trans.__('CPU')} samples={answer.samples} read={sample => sample.cpu_percent} />
        <TimeChart
          label={trans.__('Memory')}
          samples={answer.samples}
          read={sample => sample.memory_percent}
        />
        <TimeChart label={trans.__('GPU')} samples={answer.samples} read={sample => sample.gpu_percent} />
      </div>
      <h3>{trans.__('Checks')}</h3>
      <Table
        label={trans.__('Checks')}
        items={answer.checks}
        keyOf={check => check.time}
        empty={trans.__('It has not been checked yet.')}
        columns={[
          [trans.__('Time'), check => moment(check.time)],
          [trans.__('Status'), check => <Status status={check.status} />],
          [trans.__('Findings'), check => findingsOf(check, check === answer.checks[0]), 'sentence']
        ]}
      />
    </>
  );
}

/** Of older checks, only what was wrong. */
function findingsOf({ findings }: Check, inFull: boolean): React.ReactNode {
  const shown = findings.filter(finding => inFull || finding.level !== 'ok');
  const prefixes = { ok: '', warning: trans.__('Warning:'), error: trans.__('Error:') };
  return shown.length
    ? shown.map(({ check, level, message }, index) => (
        <div key={index} className="jp-deque-Finding">
          <small>{check}</small>
          <span>
            <strong>{prefixes[level]}</strong> {message}
          </span>
        </div>
      ))
    : trans.__('Nothing wrong.');
}
